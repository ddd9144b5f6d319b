// Sorts, filters and paginates the head cards. Only the displayed cards are attached to the DOM,
// so that a report with thousands stays responsive.
const PAGE_SIZE = 40;
const ITEM_SORT_PREFIX = "item:";
const cardContainer = document.getElementById("cards");
const sortSelect = document.getElementById("order");
const searchInput = document.getElementById("find");
const showMoreButton = document.getElementById("more");
const cards = [...cardContainer.children].map((element) => ({
  element,
  title: element.querySelector("h3").textContent.toLowerCase(),
  grades: JSON.parse(element.dataset.grades),
  confidence: JSON.parse(element.dataset.confidence),
  probability: JSON.parse(element.dataset.probability),
}));
let displayLimit = PAGE_SIZE;
let displayLimitBeforePrint;

/**
 * Return the key by which `card` is sorted in descending order. A missing value sorts last.
 * @param {string} sortMode The value of an option of `sortSelect`.
 */
function computeSortKey(card, sortMode) {
  if (sortMode.startsWith(ITEM_SORT_PREFIX)) return card.grades[sortMode.slice(ITEM_SORT_PREFIX.length)] ?? -1;
  if (sortMode === "target") return card.probability ?? -1;
  if (sortMode === "confidence-descending") return card.confidence ?? -1;
  if (sortMode === "confidence-ascending") return -(card.confidence ?? 2);
  if (sortMode === "input-order") return 0;
  // "max-grade": ties are broken by the number of items at that grade.
  const grades = Object.values(card.grades).filter((grade) => grade !== null);
  const maxGrade = Math.max(-1, ...grades);
  return maxGrade + grades.filter((grade) => grade === maxGrade).length / 100;
}

/** Attach the first `displayLimit` cards that match the search query, in the selected order. */
function renderCards() {
  const query = searchInput.value.toLowerCase();
  const matches = cards
    .filter((card) => card.title.includes(query))
    .map((card) => ({ sortKey: computeSortKey(card, sortSelect.value), element: card.element }))
    .sort((a, b) => b.sortKey - a.sortKey);
  cardContainer.replaceChildren(...matches.slice(0, displayLimit).map(({ element }) => element));
  showMoreButton.hidden = matches.length <= displayLimit;
  showMoreButton.textContent = `Show more (${matches.length - displayLimit} left)`;
}

function setDisplayLimit(limit) {
  displayLimit = limit;
  renderCards();
}

/** Return the card element that the URL fragment `hash` targets, attaching it if it is detached. */
function attachLinkedCard(hash) {
  const card = cards.find(({ element }) => `#${element.id}` === hash);
  if (card && !card.element.isConnected) cardContainer.prepend(card.element);
  return card?.element;
}

document.addEventListener("click", ({ target }) => attachLinkedCard(target.closest("a")?.hash));
// After back navigation, the browser restores form values only after load, and fires no event.
window.onpageshow = ({ persisted }) => {
  if (persisted) return;
  setTimeout(() => {
    if (sortSelect.value !== "input-order" || searchInput.value) renderCards();
    attachLinkedCard(location.hash)?.scrollIntoView();
  });
};
window.onbeforeprint = () => {
  displayLimitBeforePrint = displayLimit;
  setDisplayLimit(Infinity);
  for (const section of document.querySelectorAll("body > details")) section.open = true;
  for (const image of document.images) image.loading = "eager";
};
window.onafterprint = () => setDisplayLimit(displayLimitBeforePrint);
sortSelect.onchange = () => setDisplayLimit(PAGE_SIZE);
searchInput.oninput = () => setDisplayLimit(PAGE_SIZE);
showMoreButton.onclick = () => setDisplayLimit(displayLimit + PAGE_SIZE);
renderCards();

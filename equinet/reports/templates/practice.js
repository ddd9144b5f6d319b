// The grading screen, with keyboard and touch input. Every change is saved immediately.
const DOUBLE_TAP_INTERVAL_MS = 600;
const DOUBLE_TAP_RADIUS_PX = 40;
const NOT_VISIBLE_KEY = "-";
// The case index that stands for the results screen.
const RESULTS_INDEX = pageData.cases.length;

/** @type {?Attempt} Null on the start screen. */
let currentAttempt = null;
let currentCaseIndex = 0;
// The item that receives the next typed grade, or undefined.
let activeItemIndex;
// Called once the animal dialog has saved a valid ID.
let onAnimalIdSaved = null;
let lastTap = null;

// State

/** Return the displayed case, or undefined on the results screen. */
const getCurrentCase = () => pageData.cases[currentCaseIndex];
const getCurrentAnswers = () => getAnswers(currentAttempt, getCurrentCase());
/** Answers are read-only once the reference has been revealed. */
const isReferenceRevealed = () => Boolean(getCurrentCase().reference_grades && getCurrentAnswers().revealed);
const findFirstIncompleteIndex = () => pageData.cases.findIndex((gradingCase) => getIncompleteReason(currentAttempt, gradingCase));

/**
 * Return the indices of the displayed items, grouped by face part. The layout and the keyboard both
 * use this order. An item with an imported grade is displayed even if the case does not request it.
 */
function listDisplayedItems() {
  const getPartOrder = (itemIndex) => pageData.items.findIndex((item) => item.part === pageData.items[itemIndex].part);
  return [...pageData.items.keys()]
    .filter((itemIndex) => getCurrentCase().item_indices.includes(itemIndex) || itemIndex in getCurrentAnswers().grades)
    .sort((a, b) => getPartOrder(a) - getPartOrder(b));
}

/** Return the index of the first displayed item without a grade, or undefined. */
function findFirstUngradedItem() {
  return listDisplayedItems().find((itemIndex) => !(itemIndex in getCurrentAnswers().grades));
}

/**
 * Modify the current case's answers and save the attempt. It is reloaded first, because another
 * tab may have changed it.
 * @param {(answers: Answers) => void} applyChange
 */
function updateAnswers(applyChange) {
  currentAttempt = loadAttempt(currentAttempt.id) ?? currentAttempt;
  const caseKey = getCurrentCase().key;
  currentAttempt.heads[caseKey] ??= { grades: {} };
  applyChange(currentAttempt.heads[caseKey]);
  saveAttempt(currentAttempt);
}

// Rendering

function createGradeButton(itemIndex, grade, description) {
  const isRevealed = isReferenceRevealed();
  const isReference = isRevealed && getCurrentCase().reference_grades[itemIndex] === grade;
  const isSelected = getCurrentAnswers().grades[itemIndex] === grade;
  // Excluded from the tab order, or Enter would select a grade. The digit keys do that.
  const button = createElement("button",
    { disabled: isRevealed, tabIndex: -1, onclick: () => handleGradeClick(itemIndex, grade) },
    createElement("kbd", {}, grade === NOT_VISIBLE ? NOT_VISIBLE_KEY : grade),
    ` ${description}`);
  if (isReference) {
    button.className = "correct";
    button.append(createElement("b", { title: "The reference" }, " ✓"));
  } else if (isRevealed && isSelected) {
    button.className = "incorrect";
  }
  button.setAttribute("aria-pressed", isSelected);
  return button;
}

function renderQuestion(itemIndex) {
  const item = pageData.items[itemIndex];
  const buttons = [
    ...item.grades.map((description, grade) => createGradeButton(itemIndex, grade, description)),
    createGradeButton(itemIndex, NOT_VISIBLE, "Cannot see"),
  ];
  const container = getElement(`item-${itemIndex}`);
  container.replaceChildren(createElement("b", {}, item.title), createElement("div", { className: "choices" }, ...buttons));
  container.classList.toggle("active", itemIndex === activeItemIndex && !isReferenceRevealed());
}

/** Create the region crops of `partName`, or the head crop as a fallback if it has none. */
function createRegionImages(partName) {
  const createThumbnail = (src) => createElement("button", { className: "enlarge", tabIndex: -1 },
    createElement("img", { src, alt: `The ${partName}`, width: 200, height: 200 }));
  const children = getCurrentCase().region_urls[partName].map(createThumbnail);
  if (!children.length) {
    children.push(
      createThumbnail(getCurrentCase().head_url),
      createElement("small", {}, `The ${partName} was not found. Judge it from the head.`));
  }
  return createElement("div", { className: "regions" }, ...children);
}

/** Create a face part's images, and an empty container for each of its items. */
function createPartSection(partName) {
  const containers = listDisplayedItems()
    .filter((itemIndex) => pageData.items[itemIndex].part === partName)
    .map((itemIndex) => createElement("div", { id: `item-${itemIndex}`, className: "question" }));
  return createElement("div", { className: "part" }, createRegionImages(partName), createElement("div", {}, ...containers));
}

/** Render the content of the current case that does not depend on the answers. */
function renderCaseLayout() {
  const gradingCase = getCurrentCase();
  const displayedItems = listDisplayedItems();
  getElement("progress").textContent = `Head ${currentCaseIndex + 1} of ${pageData.cases.length}`;
  getElement("name").textContent = gradingCase.name;
  getElement("head").src = gradingCase.head_url;
  getElement("photo").alt = gradingCase.name;
  getElement("photo").src = gradingCase.image_url;
  const partNames = new Set(displayedItems.map((itemIndex) => pageData.items[itemIndex].part));
  getElement("items").replaceChildren(...[...partNames].map(createPartSection));
  const omittedTitles = pageData.items
    .filter((_, itemIndex) => !displayedItems.includes(itemIndex))
    .map((item) => item.title)
    .join(", ");
  const referenceClause = gradingCase.reference_grades ? " or the reference has no grade" : "";
  getElement("unasked").textContent = omittedTitles && `Not asked, since this view does not show it${referenceClause}: ${omittedTitles}.`;
}

function formatReferenceFeedback() {
  const referenceGrades = getCurrentCase().reference_grades;
  const comparedItems = listDisplayedItems().filter((itemIndex) => referenceGrades[itemIndex] !== null);
  const corrections = comparedItems
    .filter((itemIndex) => getCurrentAnswers().grades[itemIndex] !== referenceGrades[itemIndex])
    .map((itemIndex) => `${pageData.items[itemIndex].title} ${referenceGrades[itemIndex]}`);
  const summary = `${comparedItems.length - corrections.length} of ${comparedItems.length} as the reference (✓).`;
  return corrections.length ? `${summary} It gives: ${corrections.join(", ")}.` : summary;
}

/** Render the answers without a layout shift, so that a second tap hits the same button. */
function renderAnswers(statusMessage = "") {
  const gradingCase = getCurrentCase();
  const animalId = getAnimalId(currentAttempt, gradingCase);
  listDisplayedItems().forEach(renderQuestion);
  getElement("animal-name").textContent = animalId && `Animal: ${animalId}`;
  getElement("rename").hidden = Boolean(gradingCase.cells.animal_id);
  getElement("verdict").textContent = isReferenceRevealed() ? formatReferenceFeedback() : statusMessage;
  getElement("next").textContent = gradingCase.reference_grades && !isReferenceRevealed() ? "Show the reference" : "Next";
}

// Navigation

/** Record that the last tap changed the view, so that the second click of a double tap is ignored. */
function markViewChanged() {
  if (lastTap) lastTap.hasChangedView = true;
}

/**
 * Show a case, or the results screen.
 * @param {number} caseIndex It is clamped to [0, RESULTS_INDEX].
 * @param {string} notice A message to show above the content.
 */
function showCase(caseIndex, notice = "") {
  currentCaseIndex = Math.max(0, Math.min(caseIndex, RESULTS_INDEX));
  const gradingCase = getCurrentCase();
  saveTabState({ id: currentAttempt.id, head: gradingCase?.key ?? "results" });
  getElement("notice").textContent = notice;
  getElement("case").hidden = !gradingCase;
  getElement("results").hidden = Boolean(gradingCase);
  if (gradingCase) {
    activeItemIndex = findFirstUngradedItem();
    renderCaseLayout();
    renderAnswers();
  } else {
    renderResults(currentAttempt, showCase);
  }
  scrollTo(0, 0);
  markViewChanged();
}

/** Make `attempt` current, and show its first incomplete case or else the results. */
function openAttempt(attempt, notice = "") {
  currentAttempt = loadAttempt(attempt.id) ?? attempt;
  currentAttempt.rater = attempt.rater;
  saveAttempt(currentAttempt);
  getElement("who").textContent = `Rater: ${currentAttempt.rater}`;
  document.activeElement.blur();
  getElement("start").hidden = true;
  getElement("grading").hidden = false;
  const incompleteIndex = findFirstIncompleteIndex();
  showCase(incompleteIndex < 0 ? RESULTS_INDEX : incompleteIndex, notice);
}

/** Direct typed grades to `itemIndex`, or to no item if it is undefined. */
function setActiveItem(itemIndex, statusMessage) {
  activeItemIndex = itemIndex;
  renderAnswers(statusMessage);
  getElement(`item-${itemIndex}`)?.scrollIntoView({ block: "nearest" });
}

/** @param {-1|1} offset Activate the previous or the next item, without wrapping. */
function moveActiveItem(offset) {
  const displayedItems = listDisplayedItems();
  if (activeItemIndex === undefined) {
    setActiveItem(displayedItems.at(offset < 0 ? -1 : 0));
  } else {
    setActiveItem(displayedItems[displayedItems.indexOf(activeItemIndex) + offset] ?? activeItemIndex);
  }
}

/** Do the first pending step: request a grade, reveal the reference, request the animal ID, or move on. */
function advanceStep() {
  const gradingCase = getCurrentCase();
  const ungradedItemIndex = findFirstUngradedItem();
  if (ungradedItemIndex !== undefined) {
    setActiveItem(ungradedItemIndex, "Answer every item first.");
    markViewChanged();
  } else if (gradingCase.reference_grades && !isReferenceRevealed()) {
    updateAnswers((answers) => { answers.revealed = true; });
    renderAnswers();
    markViewChanged();
  } else if (!gradingCase.reference_grades && isAnimalIdMissing(currentAttempt, gradingCase)) {
    openAnimalDialog(advanceStep);
  } else {
    showCase(currentCaseIndex + 1);
  }
}

// Input

function handleGradeClick(itemIndex, grade) {
  updateAnswers((answers) => { answers.grades[itemIndex] = grade; });
  activeItemIndex = findFirstUngradedItem();
  renderAnswers();
}

/** @param {string} key A digit, or `NOT_VISIBLE_KEY`. */
function handleGradeKey(key) {
  if (isReferenceRevealed()) return;
  if (activeItemIndex === undefined) {
    setActiveItem(undefined, `${key} was not recorded. Choose an item with ↑ or ↓, or press Enter to go on.`);
    return;
  }
  const grade = key === NOT_VISIBLE_KEY ? NOT_VISIBLE : Number(key);
  if (grade !== NOT_VISIBLE && !(grade in pageData.items[activeItemIndex].grades)) {
    // Deactivate the item, or it would receive the grade that is typed for the next one.
    setActiveItem(undefined, `${key} is not a grade. Press Enter to go on.`);
    return;
  }
  updateAnswers((answers) => { answers.grades[activeItemIndex] = grade; });
  const displayedItems = listDisplayedItems();
  setActiveItem(displayedItems[displayedItems.indexOf(activeItemIndex) + 1]);
}

/**
 * Request the current case's animal ID. The dialog is modal and shows no item, so that no grade is
 * typed into the ID.
 * @param {?() => void} onSaved Called after a valid ID is saved.
 * @param {string} message
 */
function openAnimalDialog(onSaved = null, message = "") {
  onAnimalIdSaved = onSaved;
  const gradingCase = getCurrentCase();
  const existingIds = new Set(pageData.cases
    .filter((otherCase) => !isAnimalIdMissing(currentAttempt, otherCase))
    .map((otherCase) => getAnimalId(currentAttempt, otherCase)));
  getElement("earlier").replaceChildren(...[...existingIds].sort()
    .map((animalId) => createElement("button", { type: "button", onclick: () => submitAnimalId(animalId) }, animalId)));
  getElement("naming-photo").src = gradingCase.image_url;
  getElement("naming-file").textContent = gradingCase.name;
  getElement("naming-message").textContent = message;
  getElement("animal").value = getAnimalId(currentAttempt, gradingCase);
  getElement("naming").showModal();
  getElement("animal").select();
  markViewChanged();
}

function submitAnimalId(animalId) {
  const errorMessage = getAnimalIdError(currentAttempt, getCurrentCase(), animalId);
  getElement("naming-message").textContent = errorMessage;
  if (errorMessage) return;
  updateAnswers((answers) => { answers.animal = animalId; });
  getElement("naming").close();
  renderAnswers();
  onAnimalIdSaved?.();
}

function formatDownloadNotice(cases, rows) {
  const partialCount = cases.filter((gradingCase) => !isFullyGraded(currentAttempt, gradingCase)).length;
  const movedCount = cases.filter((gradingCase, index) => gradingCase.cells.split !== rows[index].get("split")).length;
  let notice = `The sheet holds ${cases.length} of ${pageData.cases.length} heads.`;
  if (partialCount) notice += ` ${partialCount} of them only partly graded: finish those before you train on it.`;
  if (movedCount) notice += ` ${formatCount(movedCount, "head")} moved to another split, to keep each animal on one side.`;
  return notice;
}

/** Download the cases that have a grade as CSV, after requesting any missing animal IDs. */
function downloadSheet() {
  const cases = pageData.cases.filter((gradingCase) => hasAnyGrade(currentAttempt, gradingCase));
  if (!cases.length) {
    showCase(currentCaseIndex, "There is nothing to download: you have given no grade yet.");
    return;
  }
  const casesWithoutId = cases.filter((gradingCase) => isAnimalIdMissing(currentAttempt, gradingCase));
  if (casesWithoutId.length) {
    showCase(pageData.cases.indexOf(casesWithoutId[0]));
    openAnimalDialog(downloadSheet, `The sheet needs each head's animal: ${casesWithoutId.length} to go.`);
    return;
  }
  const rows = buildSheetRows(currentAttempt, cases);
  const href = URL.createObjectURL(new Blob([formatCsv(rows)], { type: "text/csv" }));
  createElement("a", { href, download: `grades-${currentAttempt.rater}.csv` }).click();
  showCase(currentCaseIndex, formatDownloadNotice(cases, rows));
}

/** Return the handlers that apply on the current screen, by `KeyboardEvent.key`. */
function getKeyHandlers() {
  const handlers = { ArrowLeft: () => showCase(currentCaseIndex - 1) };
  if (!getCurrentCase()) return handlers;
  handlers.Enter = advanceStep;
  handlers.ArrowRight = advanceStep;
  handlers.ArrowUp = () => moveActiveItem(-1);
  handlers.ArrowDown = () => moveActiveItem(1);
  for (const key of `${NOT_VISIBLE_KEY}0123456789`) handlers[key] = () => handleGradeKey(key);
  return handlers;
}

document.onkeydown = (event) => {
  // Auto-repeat is ignored: here for Enter on any element, and below for the other keys.
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (!currentAttempt || hasModifier || document.querySelector("dialog[open]")) return;
  if (event.key === "Enter" && event.target.matches("button")) return;
  const handleKey = getKeyHandlers()[event.key];
  if (!handleKey) return;
  event.preventDefault();
  // Clear the focus, so that the next Enter advances even if Tab had reached a button.
  document.activeElement.blur();
  if (!event.repeat) handleKey();
};

// If a tap changed the view, the second click of a double tap would hit an unrelated element.
document.addEventListener("click", (event) => {
  const isPointerClick = event.detail > 0;
  const shouldIgnore = isPointerClick
    && lastTap?.hasChangedView
    && event.timeStamp - lastTap.timeMs < DOUBLE_TAP_INTERVAL_MS
    && Math.hypot(event.clientX - lastTap.x, event.clientY - lastTap.y) < DOUBLE_TAP_RADIUS_PX;
  // A clicked button must not keep the focus, or it would capture Enter.
  event.target.closest("#grading button")?.blur();
  if (shouldIgnore) {
    event.preventDefault();
    event.stopPropagation();
  } else if (isPointerClick) {
    const hasChangedView = Boolean(event.target.closest("dialog, .enlarge"));
    lastTap = { timeMs: event.timeStamp, x: event.clientX, y: event.clientY, hasChangedView };
  }
}, { capture: true });

getElement("name-animal").onsubmit = (event) => {
  event.preventDefault();
  submitAnimalId(getElement("animal").value.trim());
};
getElement("cancel").onclick = () => getElement("naming").close();
getElement("rename").onclick = () => openAnimalDialog();
getElement("back").onclick = () => showCase(currentCaseIndex - 1);
getElement("next").onclick = advanceStep;
getElement("finish").onclick = () => showCase(RESULTS_INDEX);
getElement("resume").onclick = () => showCase(Math.max(findFirstIncompleteIndex(), 0));
getElement("download").onclick = downloadSheet;
getElement("restart").onclick = () => {
  openAttempt(createAttempt(currentAttempt.rater), 'You start again. Your earlier grades are kept, under "Change rater".');
};
getElement("leave").onclick = () => {
  currentAttempt = null;
  saveTabState(null);
  showStartScreen();
  markViewChanged();
};

// Another tab has written to localStorage.
window.onstorage = (event) => {
  if (!currentAttempt || event.key !== getStorageKey(currentAttempt.id)) return;
  currentAttempt = loadAttempt(currentAttempt.id) ?? currentAttempt;
  if (getCurrentCase()) {
    renderAnswers();
  } else {
    renderResults(currentAttempt, showCase);
  }
};
window.onbeforeunload = (event) => {
  if (unsavedAttempts.size) event.preventDefault();
};

/** Restore this tab's attempt and case after a reload, or else show the start screen. */
function initializePage() {
  const tabState = loadTabState();
  const attempt = tabState && loadAttempt(tabState.id);
  if (!attempt) {
    showStartScreen();
    return;
  }
  openAttempt(attempt);
  const caseIndex = pageData.cases.findIndex((gradingCase) => gradingCase.key === tabState.head);
  showCase(caseIndex < 0 ? RESULTS_INDEX : caseIndex);
}

initializePage();

// The results screen: an attempt's agreement with the reference, and the status of each case.

/** Return the quadratic weighted kappa of [reference, answer] pairs, or NaN if it is undefined. */
function computeQuadraticKappa(gradePairs) {
  const computeMean = (getValue) => gradePairs.reduce((sum, pair) => sum + getValue(...pair), 0) / gradePairs.length;
  const observedError = computeMean((a, b) => (a - b) ** 2);
  const expectedError = computeMean((a, b) => a * a + b * b) - 2 * computeMean((a) => a) * computeMean((_, b) => b);
  return 1 - observedError / expectedError;
}

function describeMostCommonError(item, gradePairs) {
  const errorCounts = new Map();
  for (const [reference, answer] of gradePairs) {
    const pairKey = `${reference} ${answer}`;
    if (reference !== answer) errorCounts.set(pairKey, (errorCounts.get(pairKey) ?? 0) + 1);
  }
  if (!errorCounts.size) return "none";
  const [pairKey, count] = [...errorCounts].sort((a, b) => b[1] - a[1])[0];
  const [reference, answer] = pairKey.split(" ").map((grade) => `${grade} (${item.grades[grade]})`);
  return `${count} × you gave ${answer} for ${reference}`;
}

/** Return the [reference, answer] pairs of an item, from the revealed cases that have both. */
function collectGradePairs(attempt, itemIndex) {
  return pageData.cases
    .filter((gradingCase) => getAnswers(attempt, gradingCase).revealed)
    .map((gradingCase) => [
      gradingCase.reference_grades?.[itemIndex] ?? NOT_VISIBLE,
      getAnswers(attempt, gradingCase).grades[itemIndex] ?? NOT_VISIBLE,
    ])
    .filter((pair) => !pair.includes(NOT_VISIBLE));
}

function createAgreementTable(attempt) {
  const rows = pageData.items.map((item, itemIndex) => {
    const gradePairs = collectGradePairs(attempt, itemIndex);
    const kappa = computeQuadraticKappa(gradePairs);
    const matchCount = gradePairs.filter(([reference, answer]) => reference === answer).length;
    return createElement("tr", {},
      createElement("th", {}, item.title),
      createElement("td", {}, Number.isFinite(kappa) ? kappa.toFixed(2) : "–"),
      createElement("td", {}, `${matchCount} of ${gradePairs.length}`),
      createElement("td", { className: "prose" }, describeMostCommonError(item, gradePairs)));
  });
  const headerCells = ["item", "kappa", "same grade", "usual mistake"].map((column) => createElement("th", {}, column));
  return createElement("table", {},
    createElement("thead", {}, createElement("tr", {}, ...headerCells)),
    createElement("tbody", {}, ...rows));
}

/** Return why `gradingCase` is incomplete in `attempt`, or "" if it is complete. */
function getIncompleteReason(attempt, gradingCase) {
  if (!isFullyGraded(attempt, gradingCase)) return hasAnyGrade(attempt, gradingCase) ? "partly graded" : "not graded";
  if (gradingCase.reference_grades) return getAnswers(attempt, gradingCase).revealed ? "" : "reference not yet shown";
  return isAnimalIdMissing(attempt, gradingCase) ? "needs its animal" : "";
}

/**
 * Render the results screen.
 * @param {Attempt} attempt
 * @param {(caseIndex: number) => void} onSelectCase Called when a case's thumbnail is clicked.
 */
function renderResults(attempt, onSelectCase) {
  const sections = [createElement("h2", {}, `You have graded ${formatProgress(attempt)} heads`)];
  if (pageData.cases.some((gradingCase) => gradingCase.reference_grades)) {
    sections.push(
      createElement("div", { className: "scroll" }, createAgreementTable(attempt)),
      createElement("p", { className: "note" },
        "Kappa is quadratic: 1 is full agreement with the reference, and 0 is what chance gives. Items that you could not see do not count."));
  }
  getElement("agreement").replaceChildren(...sections);
  getElement("heads").replaceChildren(...pageData.cases.map((gradingCase, caseIndex) => {
    const incompleteReason = getIncompleteReason(attempt, gradingCase);
    const className = incompleteReason && hasAnyGrade(attempt, gradingCase) ? "incomplete" : "";
    return createElement("button", { className, onclick: () => onSelectCase(caseIndex) },
      createElement("img", { loading: "lazy", src: gradingCase.head_url, alt: "", width: 480, height: 480 }),
      createElement("b", {}, `${caseIndex + 1}: ${incompleteReason || "✓ graded"}`),
      createElement("span", {}, getAnimalId(attempt, gradingCase)),
      createElement("small", {}, gradingCase.name));
  }));
}

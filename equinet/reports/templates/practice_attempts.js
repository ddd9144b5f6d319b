// Persistence of attempts. An attempt is one rater's pass through the cases. Each has its own
// localStorage entry, which is never deleted. The property names below are a stored format.

/**
 * @typedef {object} Answers One rater's answers for one case.
 * @property {Object<number, number>} grades The grade, or `NOT_VISIBLE`, by item index.
 * @property {string} [animal] The animal ID that the rater entered.
 * @property {boolean} [revealed] Whether the reference grades have been shown.
 *
 * @typedef {object} Attempt
 * @property {string} id
 * @property {string} rater
 * @property {?number} begun The start time in Unix milliseconds; null for a migrated attempt.
 * @property {Object<string, Answers>} heads The answers, by case key.
 * @property {string} [copied] For a migrated attempt, the JSON of `heads` at migration.
 */

const NOT_VISIBLE = -1;
const LEGACY_STORAGE_KEY_PATTERN = /^equinet-[0-9a-f]{32}$/;
const UNNAMED_RATER = "a rater without a name";
// The attempts that could not be written to localStorage, by ID.
const unsavedAttempts = new Map();

/** Return `operation()`, or null if it throws. With storage disabled, reading `localStorage` does. */
function tryStorageOperation(operation) {
  try {
    return operation();
  } catch {
    return null;
  }
}

const listStorageKeys = () => tryStorageOperation(() => Object.keys(localStorage)) ?? [];
const readStoredJson = (key) => tryStorageOperation(() => JSON.parse(localStorage.getItem(key)));
const getStorageKey = (attemptId) => pageData.storagePrefix + attemptId;
const loadAttempt = (attemptId) => unsavedAttempts.get(attemptId) ?? readStoredJson(getStorageKey(attemptId));

/** @returns {Attempt} An empty attempt with a random ID. It is not yet saved. */
function createAttempt(rater) {
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  return { id, rater, begun: Date.now(), heads: {} };
}

/** Write `attempt` to localStorage. If that fails, keep it in memory and show a warning. */
function saveAttempt(attempt) {
  unsavedAttempts.set(attempt.id, attempt);
  tryStorageOperation(() => {
    localStorage.setItem(getStorageKey(attempt.id), JSON.stringify(attempt));
    unsavedAttempts.delete(attempt.id);
  });
  getElement("unsaved").hidden = unsavedAttempts.size === 0;
}

/** @returns {Answers} */
function getAnswers(attempt, gradingCase) {
  return attempt.heads[gradingCase.key] ?? { grades: {} };
}

/** Return the indices of the requested items that have no grade yet. */
function listUnansweredItems(attempt, gradingCase) {
  const { grades } = getAnswers(attempt, gradingCase);
  return gradingCase.item_indices.filter((itemIndex) => grades[itemIndex] === undefined);
}

const hasAnyGrade = (attempt, gradingCase) => Object.keys(getAnswers(attempt, gradingCase).grades).length > 0;
const isFullyGraded = (attempt, gradingCase) => listUnansweredItems(attempt, gradingCase).length === 0;

/** Return the animal ID from the source sheet, or else the one that the rater entered, or "". */
function getAnimalId(attempt, gradingCase) {
  return gradingCase.cells.animal_id ?? getAnswers(attempt, gradingCase).animal ?? "";
}

function formatProgress(attempt) {
  const gradedCases = pageData.cases.filter((gradingCase) => isFullyGraded(attempt, gradingCase));
  return `${gradedCases.length} of ${pageData.cases.length}`;
}

function hasLegacyGrades(legacyState) {
  return Object.values(legacyState?.answers ?? {}).some((grades) => Object.keys(grades).length > 0);
}

/**
 * Convert the entry of release 0.1.0, which stored one state per page, keyed by case index.
 * The entry itself is not modified.
 * @returns {?Attempt}
 */
function migrateLegacyAttempt() {
  const legacyState = readStoredJson(pageData.legacyStorageKey);
  if (!hasLegacyGrades(legacyState)) return null;
  const heads = Object.fromEntries(pageData.cases.map((gradingCase, caseIndex) => [gradingCase.key, {
    grades: legacyState.answers[caseIndex] ?? {},
    animal: legacyState.animals[caseIndex]?.trim(),
    revealed: Boolean(gradingCase.reference_grades && legacyState.done[caseIndex]),
  }]));
  return { ...createAttempt(legacyState.rater.trim()), begun: null, heads, copied: JSON.stringify(heads) };
}

/** Return the raters of the entries of release 0.1.0 that belong to other pages. */
function listOtherLegacyRaters() {
  return listStorageKeys()
    .filter((key) => LEGACY_STORAGE_KEY_PATTERN.test(key) && key !== pageData.legacyStorageKey)
    .map(readStoredJson)
    .filter(hasLegacyGrades)
    .map((legacyState) => legacyState.rater.trim() || UNNAMED_RATER);
}

/** @returns {Attempt[]} The attempts with a grade for a case of this page, newest first. */
function listAttempts() {
  const storedIds = listStorageKeys()
    .filter((key) => key.startsWith(pageData.storagePrefix))
    .map((key) => key.slice(pageData.storagePrefix.length));
  const attempts = [...new Set([...storedIds, ...unsavedAttempts.keys()])].map(loadAttempt).filter(Boolean);
  const legacyAttempt = migrateLegacyAttempt();
  if (legacyAttempt && !attempts.some((attempt) => attempt.copied === legacyAttempt.copied)) {
    attempts.push(legacyAttempt);
  }
  return attempts
    .filter((attempt) => pageData.cases.some((gradingCase) => hasAnyGrade(attempt, gradingCase)))
    .sort((a, b) => b.begun - a.begun);
}

// Each tab stores { id: attempt ID, head: case key } in sessionStorage, which survives a reload.
const TAB_STATE_KEY = `${pageData.storagePrefix}${location.pathname}`;
const loadTabState = () => tryStorageOperation(() => JSON.parse(sessionStorage.getItem(TAB_STATE_KEY)));
const saveTabState = (tabState) => tryStorageOperation(() => sessionStorage.setItem(TAB_STATE_KEY, JSON.stringify(tabState)));

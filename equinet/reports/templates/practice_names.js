// Validation of rater names and animal IDs. It mirrors the rules of `equinet check`.
const MISSING_VALUE_PATTERN = /^(|n ?a|nan|null|none)$/;
const SPREADSHEET_ERROR_PATTERN = /^(#[A-Z][A-Z/0_-]+[!?]|Err:\d{3})$/;
const SCIENTIFIC_NOTATION_PATTERN = /^\d([.,]\d+e\+?|e\+)\d+$/i;

/** Return whether `text` is an identifier, and not a placeholder or a spreadsheet artifact. */
function isValidIdentifier(text) {
  const normalizedText = text.normalize("NFKC").toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ").trim();
  const isPlaceholder = new RegExp(`^(${pageData.placeholderPattern})$`).test(normalizedText.replaceAll(" ", "_"));
  return !isPlaceholder
    && !MISSING_VALUE_PATTERN.test(normalizedText)
    && !SPREADSHEET_ERROR_PATTERN.test(text)
    && !SCIENTIFIC_NOTATION_PATTERN.test(text);
}

/** Port of `compute_fuzzy_id_key`: IDs that may be one animal, like "H-007" and "h7", get one key. */
function computeFuzzyIdKey(identifier) {
  const caseFoldedText = identifier.normalize("NFKD").replace(/\p{Cf}/gu, "").toLowerCase().toUpperCase();
  const tokens = caseFoldedText.replace(/^(\d+)[.,]0+$/, "$1").match(/\p{Nd}+|[\p{L}\p{N}]/gu) ?? [];
  return tokens.map((token) => token.replace(/^0+(?=.)/, "")).join(" ");
}

/** Return why `animalId` is invalid for `gradingCase`, or "" if it is valid. */
function getAnimalIdError(attempt, gradingCase, animalId) {
  if (!animalId) return "Type the animal's name or number.";
  if (!isValidIdentifier(animalId)) return `"${animalId}" names no animal. If you do not know the name, make one up.`;
  const { species } = gradingCase.cells;
  if (!species) return "";
  const conflictingCase = pageData.cases.find((otherCase) => otherCase.cells.species
    && otherCase.cells.species !== species
    && computeFuzzyIdKey(getAnimalId(attempt, otherCase)) === computeFuzzyIdKey(animalId));
  if (!conflictingCase) return "";
  return `${animalId} is the ${conflictingCase.cells.species} in ${conflictingCase.name}. Give this ${species} a name of its own.`;
}

/** Return whether neither the source sheet nor the rater has given a valid animal ID. */
function isAnimalIdMissing(attempt, gradingCase) {
  if (gradingCase.cells.animal_id) return false;
  return Boolean(getAnimalIdError(attempt, gradingCase, getAnimalId(attempt, gradingCase)));
}

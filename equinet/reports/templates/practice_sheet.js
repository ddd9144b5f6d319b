// Export of an attempt as a CSV sheet that `equinet check` accepts, and import of such a sheet.
const SPLITS = ["train", "val", "test"];
const MAX_SHEET_BYTES = 50e6;
const MIN_MATCH_IOU = 0.5;
const ITEM_SEPARATOR = " + ";

/**
 * Return the split of each of `cases`. An entered animal ID can link cases from different splits.
 * All linked cases then move to the last of their splits in `SPLITS`, so that they stay held out.
 */
function resolveSplits(attempt, cases) {
  // Union-find over the source sheet's groups and the animal IDs.
  const parentByKey = new Map();
  const findRoot = (key) => parentByKey.has(key) ? findRoot(parentByKey.get(key)) : key;
  const findAnimalRoot = (gradingCase) => findRoot(`named ${computeFuzzyIdKey(getAnimalId(attempt, gradingCase))}`);
  for (const gradingCase of cases) {
    if (!gradingCase.group) continue;
    const groupRoot = findRoot(gradingCase.group);
    const animalRoot = findAnimalRoot(gradingCase);
    if (groupRoot !== animalRoot) parentByKey.set(groupRoot, animalRoot);
  }
  const splitIndexByRoot = new Map();
  for (const gradingCase of cases) {
    const root = findAnimalRoot(gradingCase);
    const splitIndex = SPLITS.indexOf(gradingCase.cells.split);
    splitIndexByRoot.set(root, Math.max(splitIndexByRoot.get(root) ?? 0, splitIndex));
  }
  return cases.map((gradingCase) => gradingCase.cells.split && SPLITS[splitIndexByRoot.get(findAnimalRoot(gradingCase))]);
}

/** @returns {Map<string, *>[]} One row for each of `cases`, with the cells by column name. */
function buildSheetRows(attempt, cases) {
  const splits = resolveSplits(attempt, cases);
  const hasUnansweredItems = cases.some((gradingCase) => !isFullyGraded(attempt, gradingCase));
  return cases.map((gradingCase, caseIndex) => {
    const { grades } = getAnswers(attempt, gradingCase);
    const row = new Map([
      ["image", gradingCase.cells.image],
      ["rater", attempt.rater],
      ...pageData.items.map((item, index) => [item.name, grades[index] === NOT_VISIBLE ? null : grades[index]]),
      ...Object.entries(gradingCase.cells),
      ["split", splits[caseIndex]],
      ["animal_id", getAnimalId(attempt, gradingCase)],
      ["label_source", pageData.isSynthetic ? "drawn" : "observer"],
      ...pageData.boxColumns.map((column, index) => [column, gradingCase.is_main_head ? null : gradingCase.box[index]]),
    ]);
    // An empty grade cell means "not visible", so unanswered items are listed in their own column.
    if (hasUnansweredItems) {
      const itemNames = listUnansweredItems(attempt, gradingCase).map((index) => pageData.items[index].name);
      row.set("unanswered", itemNames.join(ITEM_SEPARATOR));
    }
    return row;
  });
}

/** Quote a string, with a leading apostrophe if a spreadsheet would evaluate it as a formula. */
function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^'*[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

/** Serialize `rows` as CSV, with a byte order mark and the first row's keys as the header. */
function formatCsv(rows) {
  const lines = [rows[0].keys(), ...rows.map((row) => row.values())];
  return "\ufeff" + lines.map((cells) => [...cells].map(formatCsvCell).join(",") + "\r\n").join("");
}

/**
 * Parse CSV text. The delimiter is detected, since a spreadsheet may have saved semicolons or tabs.
 * @returns {Map<string, string>[]} The non-empty rows, with the cells by column name.
 */
function parseCsv(text) {
  const delimiter = text.match(/[,;\t]/)?.[0] ?? ",";
  const cellPattern = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n?|\\n|$)`, "gy");
  const lines = [[]];
  for (const [, quotedCell, unquotedCell, terminator] of text.matchAll(cellPattern)) {
    const cell = quotedCell?.replaceAll('""', '"') ?? unquotedCell;
    // Remove the apostrophe that `formatCsvCell` added.
    lines.at(-1).push(cell.replace(/^'(?='*[=+\-@\t\r])/, "").trim());
    if (terminator !== delimiter) lines.push([]);
  }
  const [header, ...rows] = lines.filter((line) => line.some(Boolean));
  return rows.map((row) => new Map(header.map((column, index) => [column, row[index] ?? ""])));
}

/** Return the intersection over union of two [x0, y0, x1, y1] boxes. */
function computeIou(boxA, boxB) {
  const computeArea = ([x0, y0, x1, y1]) => Math.max(x1 - x0, 0) * Math.max(y1 - y0, 0);
  const intersectionArea = computeArea([
    Math.max(boxA[0], boxB[0]), Math.max(boxA[1], boxB[1]), Math.min(boxA[2], boxB[2]), Math.min(boxA[3], boxB[3]),
  ]);
  return intersectionArea / (computeArea(boxA) + computeArea(boxB) - intersectionArea);
}

/** Return the case without answers in `attempt` that best matches the image and box of `row`. */
function findMatchingCase(attempt, row) {
  const box = pageData.boxColumns.map((column) => parseFloat(row.get(column)?.replace(",", ".")));
  // A row without a box refers to the main head of its image.
  const computeMatchScore = (gradingCase) =>
    box.some(Number.isNaN) ? Number(gradingCase.is_main_head) : computeIou(box, gradingCase.box);
  return pageData.cases
    .filter((gradingCase) => gradingCase.cells.image === row.get("image") && !attempt.heads[gradingCase.key])
    .filter((gradingCase) => computeMatchScore(gradingCase) >= MIN_MATCH_IOU)
    .sort((a, b) => computeMatchScore(b) - computeMatchScore(a))[0];
}

/**
 * @returns {Answers}
 * @throws {Error} If a cell of `row` is not a grade of its item.
 */
function parseAnswers(gradingCase, row) {
  const unansweredItemNames = row.get("unanswered")?.split(ITEM_SEPARATOR) ?? [];
  const grades = {};
  for (const [itemIndex, item] of pageData.items.entries()) {
    const cell = row.get(item.name);
    if (cell) {
      grades[itemIndex] = Number(cell);
      if (!(grades[itemIndex] in item.grades)) throw new Error(`"${cell}" is not a grade of ${item.name} (${gradingCase.name}).`);
    } else if (gradingCase.item_indices.includes(itemIndex) && !unansweredItemNames.includes(item.name)) {
      grades[itemIndex] = NOT_VISIBLE;
    }
  }
  const isComplete = gradingCase.item_indices.every((itemIndex) => itemIndex in grades);
  return { grades, animal: row.get("animal_id"), revealed: Boolean(gradingCase.reference_grades) && isComplete };
}

/** Read the rows of `file`, and validate its size, encoding and columns. */
async function readSheetRows(file) {
  if (file.size > MAX_SHEET_BYTES) throw new Error(`It is over the limit of ${MAX_SHEET_BYTES / 1e6} MB.`);
  const text = await file.text();
  if (text.includes("\ufffd")) throw new Error('It is not UTF-8 text. Save it as "CSV UTF-8".');
  const rows = parseCsv(text);
  if (!rows.length) throw new Error("It has no rows.");
  const requiredColumns = ["image", "rater", ...pageData.items.map((item) => item.name)];
  const missingColumns = requiredColumns.filter((column) => !rows[0].has(column));
  if (missingColumns.length) throw new Error(`It lacks the columns ${missingColumns.join(", ")}.`);
  return rows;
}

/**
 * Create an unsaved attempt for each rater in a downloaded sheet.
 * @param {File} file
 * @returns {Promise<{attempts: Attempt[], skippedRowCount: number}>} Rows that match no case are skipped.
 * @throws {Error} If the file is invalid, or if no row matches a case.
 */
async function importSheet(file) {
  const rows = await readSheetRows(file);
  const attemptsByRater = new Map();
  let skippedRowCount = 0;
  for (const row of rows) {
    const attempt = attemptsByRater.get(row.get("rater")) ?? createAttempt(row.get("rater"));
    const gradingCase = findMatchingCase(attempt, row);
    if (gradingCase) {
      attempt.heads[gradingCase.key] = parseAnswers(gradingCase, row);
      attemptsByRater.set(attempt.rater, attempt);
    } else {
      skippedRowCount += 1;
    }
  }
  if (!attemptsByRater.size) throw new Error(`None of its photos, such as ${rows[0].get("image")}, is on this page.`);
  return { attempts: [...attemptsByRater.values()], skippedRowCount };
}

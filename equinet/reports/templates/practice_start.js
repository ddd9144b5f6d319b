// The start screen. A rater creates, resumes or imports an attempt: a stored attempt is never
// opened implicitly, because it may be another rater's.
const getEnteredRaterName = () => getElement("rater").value.trim();

function promptForRaterName(message) {
  getElement("start-message").textContent = message;
  getElement("rater").focus();
}

/** Open a stored attempt. One without a valid rater name takes the name in the input field. */
function resumeAttempt(attempt) {
  if (isValidIdentifier(attempt.rater)) {
    openAttempt(attempt);
  } else if (isValidIdentifier(getEnteredRaterName())) {
    openAttempt({ ...attempt, rater: getEnteredRaterName() });
  } else {
    promptForRaterName("These grades have no name. If they are yours, type your name and choose them again.");
  }
}

function createAttemptEntry(attempt) {
  return createElement("p", {},
    createElement("button", { onclick: () => resumeAttempt(attempt) }, `Go on as ${attempt.rater || UNNAMED_RATER}`),
    ` ${formatProgress(attempt)} heads graded, `,
    attempt.begun ? `begun ${new Date(attempt.begun).toLocaleString()}` : "on an earlier version of this page");
}

/** Show the start screen with the stored attempts, and `message` below the name field. */
function showStartScreen(message = "") {
  const entries = listAttempts().map(createAttemptEntry);
  if (entries.length) entries.unshift(createElement("h2", {}, "Or go on with grades kept in this browser"));
  getElement("attempts").replaceChildren(...entries);
  const legacyRaters = listOtherLegacyRaters().join(", ");
  getElement("other-pages").textContent = legacyRaters && `This browser also keeps grades by ${legacyRaters}, from a page that an earlier `
    + "equinet built with other photos or another model. To use them here, open that page, download them, and load the sheet below.";
  getElement("start").hidden = false;
  getElement("grading").hidden = true;
  getElement("rater").value = "";
  promptForRaterName(message);
}

getElement("begin").onsubmit = (event) => {
  event.preventDefault();
  const raterName = getEnteredRaterName();
  const existingAttempt = listAttempts().find((attempt) => computeFuzzyIdKey(attempt.rater) === computeFuzzyIdKey(raterName));
  if (!isValidIdentifier(raterName)) {
    promptForRaterName("Type your name first: it fills the sheet's rater column.");
  } else if (existingAttempt) {
    promptForRaterName(`${existingAttempt.rater} has grades here. If that is you, go on with them below. If not, type another name.`);
  } else {
    openAttempt(createAttempt(raterName));
  }
};

getElement("load").onchange = async ({ target: fileInput }) => {
  const [file] = fileInput.files;
  try {
    const { attempts, skippedRowCount } = await importSheet(file);
    let message = `Loaded ${file.name}.`;
    if (skippedRowCount) message += ` Left out ${formatCount(skippedRowCount, "row")} about heads that are not on this page.`;
    attempts.forEach(saveAttempt);
    if (attempts.length === 1 && isValidIdentifier(attempts[0].rater)) {
      openAttempt(attempts[0], message);
    } else {
      showStartScreen(message);
    }
  } catch (error) {
    promptForRaterName(`${file.name} was not loaded. ${error.message}`);
  }
  // Reset the input, so that selecting the same file again fires another change event.
  fileInput.value = "";
};

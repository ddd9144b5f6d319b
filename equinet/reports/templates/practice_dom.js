// DOM and formatting helpers, and the data that `write_practice_page` embeds in the page.
const getElement = (id) => document.getElementById(id);

/** Its `cases` are the heads to grade, with the fields of `_GradingCase` in practice.py. */
const pageData = JSON.parse(getElement("data").textContent);

/**
 * Create an element.
 * @param {string} tagName
 * @param {object} properties DOM properties to assign, such as `className` or `onclick`.
 * @param {...(Node|string)} children Strings become text nodes, and are never parsed as HTML.
 */
function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

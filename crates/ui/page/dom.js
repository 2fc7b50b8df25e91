// Builds elements. A string is only ever a text node.

/** @typedef {Node | string} Child */

/**
 * @param {string} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} selector */
export function find(selector) {
  const found = document.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * Text in which backticks mark code.
 * @param {string} text
 * @returns {Child[]}
 */
export function prose(text) {
  return text
    .split(/`([^`]*)`/)
    .map((part, index) => (index % 2 ? element("code", "", part) : part));
}

/**
 * On a phone each row becomes a card, with its headings taken from `data-heading`.
 * @param {string[]} head
 * @param {Child[][]} rows
 */
export function table(head, rows) {
  const cell = (/** @type {Child} */ content, /** @type {number} */ column) => {
    const made = element("td");
    made.dataset.heading = head[column];
    if (content)
      made.append(typeof content === "string" ? element("span", "", ...prose(content)) : content);
    return made;
  };
  return element(
    "table",
    "",
    element("thead", "", element("tr", "", ...head.map((title) => element("th", "", title)))),
    element("tbody", "", ...rows.map((row) => element("tr", "", ...row.map(cell)))),
  );
}

/**
 * Hands numbers to the stylesheet.
 * @param {HTMLElement} target
 * @param {Record<string, number>} values
 */
export function measured(target, values) {
  for (const [name, value] of Object.entries(values))
    target.style.setProperty(`--${name}`, `${value}`);
  return target;
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Redraws only the items that have changed, so that a selection survives and a screen reader does
 * not repeat itself.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} draw
 */
export function list(parent, items, draw) {
  items.forEach((item, index) => {
    const [old, source] = [parent.children[index], JSON.stringify(item)];
    if (old && drawnFrom.get(old) === source) return;
    const made = draw(item);
    drawnFrom.set(made, source);
    if (old) old.replaceWith(made);
    else parent.append(made);
  });
  while (parent.children.length > items.length) parent.lastElementChild?.remove();
}

/**
 * @param {string} selector
 * @param {string} text
 */
export function say(selector, text) {
  list(find(selector), text ? [text] : [], () => element("span", "", ...prose(text)));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

// The page's data, and the making of elements. A string always becomes a text node, and never markup.

/** @typedef {Record<string, string | number>} Attributes */
/** @typedef {Node | string | null} Child */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent);

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== null));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * An amount, with the words for its unknown part set smaller.
 * @param {string} text
 */
export function amount(text) {
  const ending = " + unpriced";
  return text.endsWith(ending) ? [text.slice(0, -ending.length), html("small", {}, ending)] : [text];
}

/** @param {number} number */
export function grouped(number) {
  return number.toLocaleString("en-US");
}

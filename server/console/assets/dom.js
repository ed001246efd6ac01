// Builds elements. A string is always text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== false && child !== null && child !== undefined));
}

/**
 * A function is the listener for the event of its name; false is no attribute.
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces the children only if they would look different, and not in the middle
 * of a click. The focus stays at its place.
 * @param {Element} element
 * @param {...Child} children
 */
export function update(element, ...children) {
  const next = /** @type {Element} */ (element.cloneNode());
  fill(next, ...children);
  if (next.isEqualNode(element) || element.querySelector("a:active, button:active")) return;
  const controls = () => /** @type {HTMLElement[]} */ ([...element.querySelectorAll("a, button")]);
  const focused = controls().findIndex((control) => control === document.activeElement);
  element.replaceChildren(...next.childNodes);
  controls()[focused]?.focus({ preventScroll: true });
}

/** @param {string} id of an element of index.html */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

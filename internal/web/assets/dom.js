// Builds and updates the page. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The content policy forbids the style attribute, but not the object model.
  if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Makes an element. Attributes and children that are false or absent are left out.
 * @param {string} tag @param {Record<string, string | number | false | undefined>} attributes @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) setAttribute(element, name, String(value));
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/**
 * Gives an element these children by changing only what differs, so that focus,
 * selection and scrolling survive a refresh.
 * @param {Element} parent @param {Child[]} children
 */
export function show(parent, ...children) {
  patchChildren(parent, h("div", {}, children));
}

/** @param {Element} old @param {Element} fresh */
function patchChildren(old, fresh) {
  const had = [...old.childNodes];
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, i) => (i < had.length ? patch(had[i], node) : old.append(node)));
  for (const node of had.slice(wanted.length)) node.remove();
}

/** @param {ChildNode} old @param {ChildNode} fresh */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.textContent = fresh.textContent;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  patchChildren(old, fresh);
}

// Everything that the page shows passes through here, as text and never as markup.

export const byId = (id) => document.getElementById(id);

// Control characters, and those that reorder or hide text, could make one name look like another.
const plain = (text) => String(text).replace(/[\p{Cc}\p{Cf}]/gu, "\uFFFD");

// False, undefined and empty children are left out.
const nodesOf = (children) => children.flat()
  .filter((child) => child || child === 0)
  .map((child) => (child instanceof Node ? child : new Text(plain(child))));

function furnish(made, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (name === "onclick") made.onclick = value;
    else if (value || value === 0) made.setAttribute(name, value);
  }
  made.append(...nodesOf(children));
  return made;
}

// `attributes` may be just the class.
export const element = (tag, attributes, ...children) => furnish(document.createElement(tag), attributes, children);

export const shape = (tag, attributes, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The server writes commands between backticks.
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? element("code", "", part) : part));

function patch(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = fresh.onclick;
  fill(old, ...fresh.childNodes);
}

// Changes only what differs, so that a poll moves no focus, selection or screen reader. An element
// with a `data-key` is never reused for another key.
export function fill(parent, ...children) {
  const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const wanted = nodesOf(children).map((fresh) => {
    const old = spare.get(kindOf(fresh))?.shift();
    if (old) patch(old, fresh);
    return old ?? fresh;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  wanted.forEach((child, index) => {
    if (parent.childNodes[index] !== child) parent.insertBefore(child, parent.childNodes[index] ?? null);
  });
}

export const heading = () => document.querySelector(".view:not([hidden]) h1");

// For after a change that may have moved what had the focus, or taken it away.
export function keepFocus(focused) {
  const target = focused.checkVisibility() ? focused : heading();
  if (target !== document.activeElement) target?.focus({ preventScroll: true });
}

// Elements are built here and nowhere else. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown"];

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "class") element.setAttribute(name, present([value]).join(" "));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

export const h = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children);
export const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS(SVG, tag), properties, children);

/** Gives `parent` these children, changing only what differs, so that focus, selection and scrolling survive. */
export function show(parent, ...children) {
  const fresh = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const old = [...parent.childNodes];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, at) => (old[at] ? update(old[at], node) : parent.append(node)));
}

function update(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids the attribute, and allows the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  show(old, ...fresh.childNodes);
}

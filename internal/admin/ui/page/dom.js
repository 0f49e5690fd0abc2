// Makes and updates elements. Strings only ever become text or attributes, so a name
// that a user chose cannot turn into markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

function fill(element, attributes, children) {
  set(element, attributes);
  element.append(...children);
  return element;
}

// set writes attributes, and CSS variables for the names that begin with "--".
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('--')) element.style.setProperty(name, value);
    else if (value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}

// write leaves a text that has not changed alone, so that it stays selected.
export function write(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

// prose is write for a sentence with a `phx command` or a `--flag` in it, which become code.
export function prose(element, text) {
  if (element.dataset.prose === text) return;
  element.dataset.prose = text;
  element.replaceChildren(...text.split(/`((?:phx |--)[^`]+)`/).map((part, i) => (i % 2 ? html('code', {}, part) : part)));
}

// classes joins the names whose conditions hold: classes('a', no && 'b').
export const classes = (...names) => names.filter(Boolean).join(' ');

// sync gives parent one child for each item, in order. A child lives as long as its
// item's id does, and so keeps its focus, its tooltip and its transitions.
export function sync(parent, items, create, update) {
  const wanted = new Set(items.map(item => item.id));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.dataset.id)) kept.set(child.dataset.id, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const item of items) {
    const child = kept.get(item.id) ?? create(item);
    child.dataset.id = item.id;
    update(child, item);
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

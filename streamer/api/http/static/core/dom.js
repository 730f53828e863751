// Builds elements. Strings only ever become text nodes, so a name cannot become markup.

/** Attributes that start with `on` are listeners, `style` is an object, and null or false leaves one out. */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") setStyle(element, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function setStyle(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Returns a function that shows rows in `parent`. An unchanged row keeps its element, so its focus and pictures too. */
export function mirror(parent, build, identity = JSON.stringify) {
  let known = new Map();
  return (rows) => {
    const wanted = new Map();
    for (const row of rows) {
      const key = identity(row);
      wanted.set(key, known.get(key) ?? build(row));
    }
    for (const [key, element] of known) if (!wanted.has(key)) element.remove();
    let next = parent.firstChild;
    for (const element of wanted.values()) {
      if (element === next) next = next.nextSibling;
      else parent.insertBefore(element, next);
    }
    known = wanted;
  };
}

/** The address of a view, as in `link("video", { id: 3 })`. */
export function link(view, params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    for (const one of [value].flat()) if (one != null && one !== "") query.append(name, one);
  }
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

/** A person's page. Group numbers change as the model learns, so an unnamed group goes by one of its tracks. */
export function personLink(name, track) {
  return link("person", name === null ? { track } : { name });
}

export const isInField = (event) => event.target.matches("input:not([type=checkbox], [type=range])");

/** Listens for shortcuts, which are off while a dialog is open or a field holds text. */
export function onShortcut(handle, signal) {
  const listen = (event) => {
    const typing = isInField(event) && event.target.value !== "";
    if (!event.defaultPrevented && !typing && !document.querySelector("dialog[open]")) handle(event);
  };
  addEventListener("keydown", listen, { signal });
}

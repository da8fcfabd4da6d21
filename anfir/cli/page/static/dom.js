// Small helpers for the document. Users' text only ever enters it as text nodes.

const $ = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const classes = (...names) => names.filter(Boolean).join(" ");
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const shorten = (text, limit) => (text.length > limit ? `${text.slice(0, limit - 1)}…` : text);
const isShortcut = (event) => event.ctrlKey || event.metaKey || event.altKey;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", action);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Only the keys that `actions` names are taken from the browser.
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (isShortcut(event) || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

// Calls `move` with each step of a drag. A press that hardly moves remains a click.
function onDrag(target, move, slack = 0) {
  let last = null;
  target.addEventListener("pointerdown", (event) => {
    last = event.button === 0 ? event : null;
    if (last && !slack) target.setPointerCapture(event.pointerId);
  });
  target.addEventListener("pointermove", (event) => {
    if (!event.buttons) last = null;
    if (!last) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!target.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < slack) return;
    target.setPointerCapture(event.pointerId);
    last = event;
    move(dx, dy);
  });
}

// Makes `handle` resize `pane`, which is its neighbour on either side.
function splitter(handle, pane, label) {
  const isVertical = handle.getAttribute("aria-orientation") !== "horizontal";
  const size = isVertical ? "width" : "height";
  const sign = handle.previousElementSibling === pane ? 1 : -1;
  const grow = (step) => {
    pane.style[size] = `${Math.max(60, pane.getBoundingClientRect()[size] + sign * step)}px`;
    pane.style.maxHeight = "none";
  };
  Object.assign(handle, { role: "separator", tabIndex: 0, ariaLabel: `Resize ${label}` });
  handle.addEventListener("mousedown", (event) => event.preventDefault()); // selects no text
  onDrag(handle, (dx, dy) => grow(isVertical ? dx : dy));
  const [less, more] = isVertical ? ["ArrowLeft", "ArrowRight"] : ["ArrowUp", "ArrowDown"];
  onKeys(handle, { [less]: () => grow(-30), [more]: () => grow(30) });
}

// Replaces what the page shows with a newer version, without disturbing whoever is using it.

const root = document.documentElement;
const AIMING_MS = 500;
let pointer = null;
let recentLayouts = [];

const topOf = (element) => element.getBoundingClientRect().top;
const isAtEnd = (box) => box.scrollTop + box.clientHeight >= box.scrollHeight - 40;
const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const hasDraft = (node) => [...(node.querySelectorAll?.("textarea") ?? [])].some((box) => box.value.trim());
const isField = (node) => node.matches?.("textarea, select, input:not([type=hidden])");
const pointedAt = () => pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("main [id]");

// Returns the boxes whose end should be in view: the chat, and output that the reader has not scrolled away from.
function followed() {
  const boxes = [...document.querySelectorAll(".follow"), ...(document.getElementById("log") ? [root] : [])];
  return boxes.filter((box) => !box.wasShown || (isAtEnd(box) && !isSelected(box)));
}

export function follow(boxes = followed()) {
  for (const box of boxes) {
    box.scrollTop = box.scrollHeight;
    box.wasShown = true;
  }
}

// Returns the element that must stay where it is: the one under the pointer, or else the first row in view.
function anchor(keepRows) {
  const isRowInView = (element) => element.matches("li, article, details, .card") && topOf(element) >= 0;
  const pointed = keepRows ? null : pointedAt();
  return pointed ?? ((scrollY > 0 || keepRows) && [...document.querySelectorAll("main [id]")].find(isRowInView));
}

// Scrolls until the element is at `top` again. If the page is too short for that, it gets room above or below.
function putBack(element, top) {
  const wanted = scrollY + topOf(element) - top;
  root.style.setProperty("--room-above", `${Math.max(0, -wanted)}px`);
  root.style.setProperty("--least-height", `${Math.max(0, wanted) + innerHeight}px`);
  scrollTo(scrollX, Math.max(0, wanted));
}

// Puts a copy of a row into the new page, beside the nearest of its neighbours that is still there.
function graft(row, page) {
  const counterpart = (element) => element.id && page.getElementById(element.id);
  const siblings = [...row.parentElement.children];
  const place = siblings.indexOf(row);
  const before = siblings.slice(0, place).map(counterpart).findLast(Boolean);
  const after = siblings.slice(place + 1).map(counterpart).find(Boolean);
  const parent = counterpart(row.parentElement);
  const copy = row.cloneNode(true);
  copy.classList.add("gone");
  for (const moved of [...copy.querySelectorAll("[id]")].filter(counterpart)) moved.remove();
  if (before) before.after(copy);
  else if (after) after.before(copy);
  else if (parent) parent.append(copy);
}

// A row that is in use stays where it is, faded, so that no other slides into its place.
function keepRowsInUse(page, pointed) {
  for (const row of document.querySelectorAll("main [id]")) {
    const isLeaving = !page.getElementById(row.id) && page.getElementById(row.parentElement.closest("[id]").id);
    if (isLeaving && (row.contains(pointed) || hasDraft(row) || isSelected(row))) graft(row, page);
  }
}

export function show(page, { older = false } = {}) {
  const [pointed, steady, ends] = [pointedAt(), anchor(older), followed().filter((box) => !(older && box === root))];
  const top = steady && topOf(steady);
  const places = [...document.querySelectorAll("main a, main button")].map((one) => [one, one.getBoundingClientRect()]);
  keepRowsInUse(page, pointed);
  Idiomorph.morph(document.getElementById("live"), page.getElementById("live"), {
    callbacks: {
      // What someone has typed, ticked, selected or unfolded is theirs.
      beforeNodeMorphed: (node) => !isField(node) && !(node.nodeType === Node.TEXT_NODE && isSelected(node)),
      beforeAttributeUpdated: (name) => name !== "open" && name !== "aria-busy",
    },
  });
  root.style.removeProperty("--room-above");
  if (steady?.isConnected && !ends.includes(root)) putBack(steady, top);
  else root.style.removeProperty("--least-height");
  follow([...ends, ...[...document.querySelectorAll(".follow")].filter((box) => !box.wasShown)]);
  recentLayouts = [...recentLayouts.slice(-3), { time: performance.now(), scrolled: scrollY, places }];
}

// Whether a click is on a control that has just taken the place of another, at which it was probably aimed.
export function isMisaimed({ target, detail, clientX: x, clientY: y }) {
  const control = detail > 0 && target.closest("main a, main button");
  const wasHere = ([, box]) => x >= box.left && x <= box.right && y >= box.top && y <= box.bottom;
  const isFresh = (layout) => performance.now() - layout.time < AIMING_MS && layout.scrolled === scrollY;
  const before = recentLayouts.filter(isFresh).map((layout) => layout.places.filter(wasHere).map(([one]) => one));
  return Boolean(control) && before.some((controls) => controls.length && !controls.includes(control));
}

addEventListener("pointermove", (event) => (pointer = { x: event.clientX, y: event.clientY }));
addEventListener("pointerdown", (event) => (pointer = { x: event.clientX, y: event.clientY }));
root.addEventListener("pointerleave", () => (pointer = null));

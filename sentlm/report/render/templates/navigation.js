// Folds the exhibits, follows links into them, and moves the focus by keyboard.
const exhibits = [...document.querySelectorAll(".exhibit")];
const contents = document.getElementById("contents");
const controlsOf = (group) => [...group.querySelectorAll("button, a")].filter((one) => !one.closest("[hidden], .cards thead"));

// A table, or a row of links, is one stop for Tab.
function keepTabStop(group, control = controlsOf(group)[0]) {
  for (const other of group.querySelectorAll("button, a")) other.tabIndex = other === control ? 0 : -1;
}

const arrangedFor = new Map();
function arrange(exhibit) {
  if (!exhibit.open) return;
  arrangedFor.set(exhibit, exhibit.clientWidth);
  exhibit.querySelectorAll(".numbers").forEach(fit);
  for (const group of exhibit.querySelectorAll(".arrows")) keepTabStop(group);
}

function arrangeChanged() {
  for (const exhibit of exhibits) if (arrangedFor.get(exhibit) !== exhibit.clientWidth) arrange(exhibit);
}

// Opens what the address points at, and puts the focus there.
function reveal() {
  const target = location.hash && document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (!target) return;
  const folded = target.closest("details");
  if (folded) folded.open = true;
  arrangeChanged();
  const focus = target.matches("details") ? target.firstElementChild : target;
  if (!focus.matches("summary")) focus.tabIndex = -1;
  focus.focus({ preventScroll: true });
  target.scrollIntoView();
  uncover(focus);
}

// Scrolls a row out from under the table's headings, which stay at the top of the window.
function uncover(element) {
  const head = element.closest("tbody")?.parentNode.tHead;
  const covered = head ? head.getBoundingClientRect().bottom - element.closest("tr").getBoundingClientRect().top : 0;
  if (covered > 1) scrollBy(0, -covered - 4);
}

// The control in the nearest row above or below, as close to the same column as there is one.
function inNextRow(control, controls, step) {
  const cell = control.closest("td, th");
  if (!cell) return null;
  const onward = step > 0 ? controls.slice(controls.indexOf(control)) : controls.slice(0, controls.indexOf(control)).reverse();
  const row = onward.find((other) => other.closest("tr") !== cell.parentNode)?.closest("tr");
  const distance = (other) => Math.abs(other.closest("td, th").cellIndex - cell.cellIndex);
  return row && controlsOf(row).sort((a, b) => distance(a) - distance(b))[0];
}

document.addEventListener("keydown", (event) => {
  const group = event.target.closest(".arrows");
  if (!group || event.altKey || event.ctrlKey || event.metaKey) return;
  const controls = controlsOf(group);
  const at = controls.indexOf(event.target);
  const moves = {
    ArrowLeft: () => controls[at - 1],
    ArrowRight: () => controls[at + 1],
    ArrowUp: () => inNextRow(event.target, controls, -1),
    ArrowDown: () => inNextRow(event.target, controls, 1),
    Home: () => controls[0],
    End: () => controls.at(-1),
  };
  const next = at >= 0 && moves[event.key]?.();
  if (!next) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
  uncover(next);
});

document.addEventListener("focusin", ({ target }) => {
  const group = target.closest(".arrows");
  if (group && target.matches("button, a")) keepTabStop(group, target);
  if (target.matches(":focus-visible")) requestAnimationFrame(() => uncover(target));
});

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (contents.matches(":popover-open")) contents.hidePopover();
  location.hash = link.hash;
  reveal();
});

// On paper everything is unfolded, and fitted to the paper's width.
let foldedOnScreen = [];
addEventListener("beforeprint", () => {
  foldedOnScreen = [...document.querySelectorAll("main details:not([open])")];
  for (const folded of foldedOnScreen) folded.open = true;
  document.documentElement.classList.add("printing");
  exhibits.forEach(arrange);
});
addEventListener("afterprint", () => {
  for (const folded of foldedOnScreen) folded.open = false;
  document.documentElement.classList.remove("printing");
  arrangedFor.clear();
  arrangeChanged();
});

// A phone opens with the exhibits folded to their titles, and any screen with the appendix so.
const isPhone = matchMedia("(max-width: 700px)").matches;
for (const exhibit of exhibits) {
  exhibit.open = !(isPhone || exhibit.classList.contains("appendix"));
  exhibit.addEventListener("toggle", arrangeChanged);
}
addEventListener("resize", arrangeChanged);
addEventListener("hashchange", reveal);
arrangeChanged();
reveal();

"use strict";
const traces = JSON.parse(document.getElementById("traces").textContent);
const dialog = document.getElementById("trace");

// Names reach the page only through textContent, so they stay text.
function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

const spelt = (axes) => Object.entries(axes).map(([axis, value]) => `${axis}=${value}`).join(" ");
const short = (value) => (typeof value === "number" ? String(Number(value.toPrecision(6))) : (value ?? ""));

function describe(parent, [place, metric, value], open) {
  const entry = traces.entries[place];
  if ("published" in entry) return add(parent, "p", `Published: ${entry.published}: ${metric} ${short(value)}`);
  const details = add(parent, "details");
  details.open = open;
  add(details, "summary", `${entry.experiment} ${spelt(entry.axes)}: ${metric} ${short(value)}`);
  if (spelt(entry.setting)) add(details, "p", `Setting: ${spelt(entry.setting)}${entry.chosen ? `, ${entry.chosen}` : ""}`);
  const table = add(details, "table");
  const head = add(table, "tr");
  for (const name of ["run", "seed", metric, "job", "host", "code", "log"]) add(head, "th", name);
  for (const run of entry.runs) {
    const row = add(table, "tr");
    const code = `${String(run.code).slice(0, 8)} ${run.precision ?? ""}`;
    for (const cell of [run.id, run.seed, run.metrics[metric], run.job, run.host, code, run.log]) add(row, "td", short(cell));
  }
  for (const each of entry.upstream) add(details, "p", `Needs ${each.stage} run ${each.id}`);
  for (const each of entry.inputs) add(details, "p", `Input ${each.role} ${each.name}: ${each.identity}`);
}

function trace(key) {
  const number = traces.numbers[key];
  const body = dialog.querySelector("div");
  body.replaceChildren();
  add(body, "h2", `${key} = ${number.shown}`);
  add(add(body, "p"), "code", `sentlm trace ${traces.sweep} ${key}`);
  for (const remark of number.remarks) add(body, "p", remark);
  for (const part of number.parts) describe(body, part, number.parts.length < 3);
  dialog.showModal();
}

function sort(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const numeric = heading.classList.contains("n");
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const text = cell.textContent.trim();
    return { row, text, value: numeric ? parseFloat(cell.dataset.value ?? text) : Number(text || NaN) };
  });
  // Cells without a number go last, whichever way the column is sorted.
  keyed.sort(
    (a, b) =>
      isNaN(a.value) - isNaN(b.value) ||
      sign * (a.value - b.value || a.text.localeCompare(b.text, "en", { numeric: true })),
  );
  body.append(...keyed.map(({ row }) => row));
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.key) trace(target.dataset.key);
  else if (target.closest(".sortable th")) sort(target.closest("th"));
});
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.tabIndex = 0;
  heading.addEventListener("keydown", ({ key }) => key === "Enter" && sort(heading));
}

// Shows where a number comes from.
const traces = JSON.parse(document.getElementById("traces").textContent);
const dialog = document.getElementById("trace");

// Names reach the page only through textContent, so they stay text.
function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

const spelt = (axes) => Object.entries(axes).map(([axis, value]) => `${axis}=${value}`).join(" ");

// A number with all its whole digits, and at least six figures.
function short(value) {
  if (typeof value !== "number") return value ?? "";
  return Math.abs(value) >= 1e5 ? value.toFixed(0) : String(Number(value.toPrecision(6)));
}

function describe(parent, part, open) {
  const score = `${part.metric} ${short(part.value)}`;
  if (!("entry" in part)) {
    add(parent, "p", `${part.of}: ${score}`);
    return add(parent, "p", part.source ? `Not measured here, so there are no runs. It is quoted from ${part.source}` : "");
  }
  const entry = traces.entries[part.entry];
  const details = add(parent, "details");
  details.open = open;
  add(details, "summary", `${entry.experiment} ${spelt(entry.axes)}: ${score}`);
  if (spelt(entry.setting)) add(details, "p", `Setting: ${spelt(entry.setting)}${entry.chosen ? `, ${entry.chosen}` : ""}`);
  for (const [axis, values] of Object.entries(entry.tried)) add(details, "p", `Tried ${axis}: ${values.join(", ")}`);
  const fixed = Object.entries(traces.fixed[entry.experiment]).filter(([name]) => !(name in entry.axes));
  if (fixed.length) add(details, "p", `Fixed: ${spelt(Object.fromEntries(fixed))}`);
  const list = add(details, "ul");
  entry.runs.forEach((run, place) => {
    const seed = run.seed === null ? "" : `, seed ${run.seed}`;
    const item = add(list, "li", `Run ${run.id}${seed}: ${short(part.runs[place] ?? "no finite score")}`);
    const code = [String(run.code).slice(0, 8), run.precision].filter(Boolean).join(", ");
    add(item, "small", `Code ${code}.`);
  });
  for (const each of entry.upstream) add(details, "p", `Needs ${each.stage} run ${each.id}`);
  for (const each of entry.inputs) add(details, "p", `Input ${each.role} ${each.name}: ${each.identity}`);
}

function trace(key) {
  const number = traces.numbers[key];
  const body = dialog.querySelector("div");
  body.replaceChildren();
  add(body, "h2", `${key} = ${number.shown}`);
  add(add(body, "p"), "code", `sentlm trace ${traces.sweep} ${key}`);
  for (const step of number.steps) add(body, "p", step).className = "step";
  for (const remark of number.remarks) add(body, "p", remark);
  number.parts.forEach((place, at) => describe(body, traces.parts[place], at === 0 || number.parts.length < 3));
  dialog.showModal();
  dialog.scrollTop = 0;
}

document.addEventListener("click", ({ target }) => {
  const number = target.closest("[data-key]");
  if (number) trace(number.dataset.key);
  else if (target === dialog) dialog.close(); // on the backdrop
});

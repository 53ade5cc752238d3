// Fits tables to the window without scrolling them, and sorts them.
const FIGURE = 390; // pixels, with the gap beside it

// A copy of a table with some of its columns.
function partOf(table, columns) {
  const part = table.cloneNode(false);
  part.hidden = false;
  part.classList.add("part");
  for (const section of [table.tHead, table.tBodies[0]]) {
    const copy = part.appendChild(section.cloneNode(false));
    for (const row of section.rows) {
      const line = copy.appendChild(row.cloneNode(false));
      line.removeAttribute("id");
      let start = 0;
      for (const cell of row.cells) {
        const kept = columns.filter((column) => column >= start && column < start + cell.colSpan).length;
        if (kept) {
          const own = line.appendChild(cell.cloneNode(true));
          own.colSpan = kept;
          own.dataset.column = start;
        }
        start += cell.colSpan;
      }
    }
  }
  return part;
}

// The table as several that each have the names of its rows, or none if those leave no room for a column.
function split(table, room) {
  const widths = [...table.tHead.lastElementChild.cells].map((cell) => cell.getBoundingClientRect().width);
  const names = [...widths.keys()].slice(0, Number(table.dataset.names));
  const free = room - names.reduce((sum, column) => sum + widths[column], 1);
  const groups = [];
  let used = Infinity;
  for (let column = names.length; column < widths.length; column++) {
    if (widths[column] > free) return [];
    if (used + widths[column] > free) {
      groups.push([...names]);
      used = 0;
    }
    groups.at(-1).push(column);
    used += widths[column];
  }
  return groups.map((columns) => partOf(table, columns));
}

// A table that is too wide first has its deviations go under its means. Then its columns are divided among several
// tables or, if it has prose, each of its rows becomes a card.
function fit(numbers) {
  const table = numbers.firstElementChild;
  const shown = numbers.closest(".shown");
  numbers.replaceChildren(table);
  table.hidden = false;
  table.classList.remove("tight", "cards");
  shown.classList.remove("beside");
  const room = shown.clientWidth;
  if (shown.querySelector("img") && table.offsetWidth + FIGURE < room) shown.classList.add("beside");
  if (table.offsetWidth > room) table.classList.add("tight");
  if (table.offsetWidth > room) {
    const parts = table.querySelector(".prose") ? [] : split(table, room);
    numbers.append(...parts);
    table.hidden = parts.length > 0 && parts.every((part) => part.offsetWidth <= room);
    if (!table.hidden) {
      numbers.replaceChildren(table);
      table.classList.replace("tight", "cards");
    }
  }
}

function sort(table, column) {
  const body = table.tBodies[0];
  const headings = table.tHead.lastElementChild.cells;
  const heading = headings[column];
  const now = heading.getAttribute("aria-sort");
  const sign = (now ? now === "descending" : heading.dataset.first === "ascending") ? 1 : -1;
  for (const other of headings) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const numeric = heading.classList.contains("n");
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[column];
    const text = cell.textContent.trim();
    const value = numeric ? parseFloat(cell.dataset.value ?? text) : Number(text || NaN);
    return { row, text, value, total: row.classList.contains("total") };
  });
  // Means, and before them the cells without a number, go last whichever way the column is sorted.
  keyed.sort(
    (a, b) =>
      a.total - b.total ||
      isNaN(a.value) - isNaN(b.value) ||
      sign * (a.value - b.value || a.text.localeCompare(b.text, "en", { numeric: true })),
  );
  body.append(...keyed.map(({ row }) => row));
  table.classList.add("sorted");
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest(".sortable th[data-first]");
  if (!heading) return;
  const numbers = heading.closest(".numbers");
  const buttons = () => [...numbers.querySelectorAll(".sort")];
  const pressed = buttons().indexOf(heading.querySelector(".sort"));
  sort(numbers.firstElementChild, Number(heading.dataset.column ?? heading.cellIndex));
  if (numbers.firstElementChild.hidden) arrange(numbers.closest(".exhibit"));
  buttons()[pressed]?.focus({ preventScroll: true });
});

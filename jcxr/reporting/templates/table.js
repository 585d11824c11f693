// Sorts the table of results by a click on a heading, and filters it.
const table = document.getElementById("results");
const rows = [...table.tBodies[0]?.rows ?? []];
const [search, status] = ["search", "status"].map((id) => document.getElementById(id));
const collator = new Intl.Collator(undefined, { numeric: true });

function compare(first, second) {
  const areNumbers = [first, second].every((text) => /^-?\d+\.\d+/.test(text));
  return areNumbers ? parseFloat(first) - parseFloat(second) : collator.compare(first, second);
}

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const text = (row) => row.cells[heading.cellIndex].textContent;
  rows.sort((a, b) => !text(a) - !text(b) || sign * compare(text(a), text(b))); // Empty cells last.
  table.tBodies[0].append(...rows);
}

function filter() {
  const wanted = search.value.trim().toLowerCase();
  for (const row of rows) {
    const hasText = [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    row.hidden = !hasText || !["", row.cells[1].textContent].includes(status.value);
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("count").textContent = `${shown} of ${rows.length} rows`;
}

for (const heading of table.tHead.rows[0].cells) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortBy(heading));
}
search.addEventListener("input", filter);
status.addEventListener("change", filter);
document.getElementById("filters").hidden = false;

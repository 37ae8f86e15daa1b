// Sorts and filters the list of targets, and keeps their loads up to date.
"use strict";
const REFRESH_MS = 10000;
const table = document.querySelector("#targets"), filter = document.querySelector("#filter");
const headings = [...table.tHead.rows[0].cells];
const state = new URLSearchParams(location.hash.slice(1));
const isNumeric = (column) => column > 0 && column < headings.length - 1;
const nameOf = (column) => headings[column].textContent.trim().toLowerCase();

let sortedBy = headings.findIndex((_, i) => nameOf(i) === (state.get("sort") ?? "cpus"));
let isReversed = state.has("reverse");
sortedBy = Math.max(sortedBy, 0);
filter.value = state.get("filter") ?? "";

// Numbers begin with the largest, and names with A. What was not measured comes last.
function compare(a, b) {
  const [x, y] = [a, b].map((row) => row.cells[sortedBy]), sign = isReversed ? -1 : 1;
  if (!isNumeric(sortedBy)) return sign * x.textContent.localeCompare(y.textContent);
  return !x.dataset.value - !y.dataset.value || sign * (y.dataset.value - x.dataset.value) || 0;
}

function arrange() {
  const rows = [...table.tBodies[0].rows].sort(compare), words = filter.value.trim().toLowerCase();
  const focused = document.activeElement;
  for (const row of rows) {
    row.hidden = ![row.cells[0], row.lastElementChild].some((cell) => cell.textContent.toLowerCase().includes(words));
    table.tBodies[0].append(row);
  }
  focused.focus({ preventScroll: true });
  for (const heading of headings) heading.removeAttribute("aria-sort");
  headings[sortedBy].setAttribute("aria-sort", isNumeric(sortedBy) === isReversed ? "ascending" : "descending");
  document.querySelector("#count").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} targets`;
}

function rearrange() {
  const query = new URLSearchParams({ sort: nameOf(sortedBy) });
  if (isReversed) query.set("reverse", "");
  if (filter.value) query.set("filter", filter.value);
  arrange();
  history.replaceState(null, "", `#${query}`);
}

// Rows do not move while somebody is about to choose one.
async function refresh() {
  const isInUse = () => table.tBodies[0].matches(":hover, :focus-within");
  if (document.hidden || isInUse()) return;
  const response = await fetch(location.origin + location.pathname).catch(() => null);
  if (!response?.ok) {
    document.querySelector("#count").textContent = "The service does not answer, so these loads are old.";
    return;
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (isInUse()) return;
  table.tBodies[0].replaceWith(page.querySelector("#targets tbody"));
  arrange();
}

headings.forEach((heading, column) => heading.addEventListener("click", () => {
  isReversed = column === sortedBy && !isReversed;
  sortedBy = column;
  rearrange();
}));
filter.addEventListener("input", rearrange);
setInterval(refresh, REFRESH_MS);
arrange();

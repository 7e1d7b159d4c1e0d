// Filters the task-by-attempt grid, and moves about in it. The filters are in the URL, so Back keeps them.
"use strict";

const OUTCOMES = {
  passed: (row) => one(".passed", row),
  failed: (row) => one(".failed, .partial", row),
  mixed: (row) => OUTCOMES.passed(row) && OUTCOMES.failed(row),
  unscored: (row) => one(".unscored, .pending", row),
};

function fits(row, [name, value]) {
  if (name === "outcome") return OUTCOMES[value](row);
  if (name !== "text") return JSON.parse(row.dataset.labels)[name.slice("label:".length)] === value;
  return all(".task, .reason", row).some((part) => part.textContent.toLowerCase().includes(value.toLowerCase()));
}

function filter() {
  const chosen = all("#filters [name]").filter(({ value }) => value).map(({ name, value }) => [name, value]);
  const rows = all(".row");
  for (const row of rows) row.hidden = !chosen.every((choice) => fits(row, choice));
  for (const block of all(".block")) block.hidden = !one(".row:not([hidden])", block);
  const [shown, total] = [rows.filter((row) => !row.hidden), rows].map(({ length }) => length.toLocaleString("en"));
  one("#count").textContent = `${chosen.length ? `${shown} of ` : ""}${total} tasks`;
  return chosen;
}

function pick(cell) {
  if (!cell.matches(".cell[href]")) return;
  cell.classList.toggle("picked");
  const picked = all(".picked");
  if (picked.length < 2) return;
  for (const each of picked) each.classList.remove("picked");
  location.href = `side.html#${picked.map((each) => each.getAttribute("href"))}`;
}

function move(down, right) {
  const cell = document.activeElement;
  const row = cell.closest(".row");
  const place = row ? all("[href]", row).indexOf(cell) : 0;
  const next = stepFrom(all(".row:not([hidden]):has([href])"), row, down);
  const cells = next ? all("[href]", next) : [];
  stepFrom(cells, cells[place] ?? cells.at(-1), right)?.focus();
}

Object.assign(keys, {
  j: () => move(1, 0),
  k: () => move(-1, 0),
  h: () => move(0, -1),
  l: () => move(0, 1),
  x: () => pick(document.activeElement),
});

onRender(() => {
  if (!one("#grid")) return;
  const given = new URLSearchParams(location.hash.slice(1));
  for (const field of all("#filters [name]")) field.value = given.get(field.name) ?? "";
  filter();
  one("#filters").oninput = () => history.replaceState(null, "", `#${new URLSearchParams(filter())}`);
  one("#grid").onclick = (event) => {
    if (!event.shiftKey) return;
    event.preventDefault();
    pick(event.target);
  };
});

// SPDX-License-Identifier: MIT
// Hover, zoom and search for each flame graph in the document.
"use strict";
for (const svg of document.querySelectorAll("svg.flame")) {
  const MARGIN = 10, SPAN = 1180, PADDING = 3, COLUMN = 7.25;
  const ROUNDING = 1e-8, DETAILS_COLUMNS = 140;
  const [reset, details, matched, input] =
    [".reset", ".details", ".matched", "input"].map((part) => svg.querySelector(part));

  // In the order of drawing: a box, then all that stands on it, left to right.
  const boxes = new Map([...svg.querySelectorAll(".boxes g")].map((g) => {
    const [title, rect, text] = g.children;
    const [row, left, width] = g.dataset.at.split(" ").map(Number);
    const [name, amounts] = title.textContent.split("\n");
    return [g, { g, rect, text, row, left, width, name, amounts }];
  }));
  const boxAt = (event) => boxes.get(event.target.closest("g"));

  const cut = (name, columns) => {
    let used = 0, fitting = "";
    for (const character of name) {
      used += character.codePointAt(0) < 0x1100 ? 1 : 2;
      if (used > columns) return fitting + "…";
      if (used < columns) fitting += character;
    }
    return name;
  };

  const place = (box, left, width) => {
    const columns = Math.floor((width * SPAN - 2 * PADDING) / COLUMN);
    box.rect.setAttribute("x", MARGIN + left * SPAN);
    box.rect.setAttribute("width", width * SPAN);
    box.text.setAttribute("x", MARGIN + left * SPAN + PADDING);
    box.text.textContent = columns < 3 ? "" : cut(box.name, columns);
  };

  const holds = (outer, inner) =>
    outer.row <= inner.row && outer.left <= inner.left + ROUNDING &&
    inner.left + inner.width <= outer.left + outer.width + ROUNDING;

  const zoom = (focus = boxes.values().next().value) => {
    for (const box of boxes.values()) {
      const above = holds(focus, box), below = !above && holds(box, focus);
      box.g.classList.toggle("hidden", !above && !below);
      box.g.classList.toggle("below", below);
      if (above) place(box, (box.left - focus.left) / focus.width, box.width / focus.width);
      if (below) place(box, 0, 1);
    }
    reset.classList.toggle("hidden", !focus?.row);
  };

  // As typed, since names are full of brackets; failing that, as a pattern.
  const matcher = (words) => {
    const literal = (box) => box.name.toLowerCase().includes(words.toLowerCase());
    if ([...boxes.values()].some(literal)) return literal;
    try {
      const pattern = new RegExp(words, "i");
      return (box) => pattern.test(box.name);
    } catch {
      return literal;
    }
  };

  const search = () => {
    const matches = matcher(input.value);
    let share = 0, counted = null;
    for (const box of boxes.values()) {
      const match = input.value !== "" && box.row > 0 && matches(box);
      box.g.classList.toggle("match", match);
      if (match && !(counted && holds(counted, box))) {
        share += box.width;
        counted = box;
      }
    }
    matched.textContent = input.value ? `Matched: ${(100 * share).toFixed(1)}%` : "";
  };

  svg.addEventListener("mouseover", (event) => {
    const box = boxAt(event);
    details.textContent =
      box ? `${cut(box.name, DETAILS_COLUMNS - box.amounts.length)} (${box.amounts})` : "";
  });
  svg.addEventListener("click", (event) => {
    if (boxAt(event) || event.target === reset) zoom(boxAt(event));
  });
  input.addEventListener("input", search);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      input.value = "";
      search();
      zoom();
    } else if (svg === document.documentElement && event.key === "f" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      input.focus();
    }
  });
}

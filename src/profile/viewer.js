// The viewer: a flame graph with zoom and search, and a table of functions. It serves
// saved SVG and HTML files, the reports of runs, and the profile service's pages.

const SVG = "http://www.w3.org/2000/svg", HTML = "http://www.w3.org/1999/xhtml";

// make("p.note", {title: "x"}, "text", child). Texts always stay text. An attribute
// that is a function listens for that event.
const maker = (namespace) => (selector, attributes, ...children) => {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
};
const make = maker(HTML), draw = maker(SVG);

// "1.25 s", "340 MiB", "12 k", as words.c writes them.
function amountOf(value, unit) {
  const scales = {
    nanoseconds: [[1, "ns"], [1e3, "µs"], [1e6, "ms"], [1e9, "s"]],
    bytes: ["B", "KiB", "MiB", "GiB", "TiB"].map((name, i) => [1024 ** i, name]),
  }[unit] ?? [[1, ""], [1e3, "k"], [1e6, "M"], [1e9, "G"]];
  const [size, name] = scales.findLast(([step]) => Math.abs(value) >= step) ?? scales[0];
  const scaled = value / size;
  const number = Math.abs(scaled) >= 100 ? Math.round(scaled) : Number(scaled.toPrecision(3));
  return value === 0 ? "0" : `${number} ${name}`.trim();
}

const changeOf = (value, unit) => (value > 0 ? "+" : "") + amountOf(value, unit);
const percentOf = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(2)}%`;
const countOf = (count, one, many) => `${count} ${count === 1 ? one : many}`;

// "2026-01-31 14:05:00", in the reader's time zone.
function localTime(ms) {
  const date = new Date(ms);
  return new Date(ms - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 19).replace("T", " ");
}

function lengthOf(ms) {
  const [size, name] = [[864e5, "days"], [36e5, "h"], [6e4, "min"]].find(([step]) => ms >= 2 * step) ?? [1e3, "s"];
  return `${Number((ms / size).toPrecision(3))} ${name}`;
}

// "2026-01-31 14:05:00 to 14:06:00 GMT+1 (60 s)".
function describeTime({ time, duration }) {
  if (!time) return duration ? lengthOf(duration) : "";
  const zone = new Date(time).toLocaleTimeString("en", { timeZoneName: "short" }).split(/\s/).at(-1);
  if (!duration) return `${localTime(time)} ${zone}`;
  const [from, until] = [time, time + duration].map(localTime);
  const end = from.slice(0, 10) === until.slice(0, 10) ? until.slice(11) : until;
  return `${from} to ${end} ${zone} (${lengthOf(duration)})`;
}

// The boxes. The root is at the top, so that the page begins with what matters.
class FlameGraph {
  static ROW = 18;
  static COLUMN = 7.25; // of the 12-pixel monospace font
  static PADDING = 3;
  static NARROWEST = 0.5;

  constructor(tree, { onPoint, onZoom }) {
    Object.assign(this, { tree, onPoint, onZoom, focus: tree.root, cursor: tree.root });
    this.matches = () => false;
    this.boxes = draw("g.boxes");
    this.picture = draw("svg", { width: "100%" }, this.boxes);
    this.element = make("div.graph", {
      tabindex: 0,
      role: "application",
      "aria-label": "Flame graph. The arrow keys move, Enter zooms in, and Escape zooms out.",
      mouseover: (event) => this.nodeAt(event) && onPoint(this.nodeAt(event)),
      click: (event) => this.nodeAt(event) && onZoom(this.nodeAt(event)),
      focus: () => onPoint(this.cursor),
      keydown: (event) => this.takeKey(event),
    }, this.picture);
    new ResizeObserver(() => this.element.clientWidth !== this.span && this.paint()).observe(this.element);
  }

  nodeAt(event) {
    return event.target.closest("g")?.node;
  }

  colourOf(node) {
    if (this.tree.differential) {
      const change = (node.value - node.base) / node.width, size = Math.abs(change);
      return `hsl(${change > 0 ? 4 : 215},${90 * Math.sqrt(size)}%,${90 - 26 * size}%)`;
    }
    const hash = [...node.name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 65521, 7);
    const [a, b] = [hash % 32, (hash >> 5) % 16];
    if (!node.isFunction || node.name.startsWith("[")) return `hsl(40,8%,${76 + b / 2}%)`;
    return node.kind === "kernel" ? `hsl(${180 + a},55%,${64 + b}%)` : `hsl(${12 + a},90%,${58 + b}%)`;
  }

  static cut(name, columns) {
    let used = 0, fitting = "";
    for (const character of name) {
      used += character.codePointAt(0) < 0x1100 ? 1 : 2;
      if (used > columns) return fitting + "…";
      if (used < columns) fitting += character;
    }
    return name;
  }

  boxOf(node, left, width) {
    const { ROW, COLUMN, PADDING } = FlameGraph;
    const columns = Math.floor((width - 2 * PADDING) / COLUMN), y = node.row * ROW;
    const box = draw("g", {},
      draw("title", {}, node.name),
      draw("rect", { x: left, y, width, height: ROW - 1, rx: 2, fill: this.colourOf(node) }),
      draw("text", { x: left + PADDING, y: y + 13 }, columns < 3 ? "" : FlameGraph.cut(node.name, columns)));
    box.node = node;
    box.classList.toggle("match", this.matches(node));
    box.classList.toggle("outer", node.row < this.focus.row);
    box.classList.toggle("cursor", node === this.cursor);
    return box;
  }

  // Boxes that are too narrow to see appear once the zoom is near enough.
  paint() {
    const scale = (this.span = this.element.clientWidth) / this.focus.width;
    const lefts = new Map([[this.focus, 0]]), all = document.createDocumentFragment();
    let rows = 0;
    for (let node = this.focus.parent; node; node = node.parent) all.append(this.boxOf(node, 0, this.span));
    this.tree.walk((node) => {
      let left = lefts.get(node);
      if (!(node.width * scale >= FlameGraph.NARROWEST)) return false;
      all.append(this.boxOf(node, left, node.width * scale));
      rows = Math.max(rows, node.row + 1);
      for (const child of node.children.values()) {
        lefts.set(child, left);
        left += child.width * scale;
      }
    }, null, this.focus);
    this.boxes.replaceChildren(all);
    this.picture.setAttribute("height", rows * FlameGraph.ROW);
  }

  zoom(node) {
    this.focus = this.cursor = node;
    this.paint();
  }

  // Where an arrow key leads, among the boxes that are drawn.
  neighbour(key) {
    const { cursor, focus } = this;
    const drawn = (node) => [...node.children.values()].filter((child) =>
      (child.width * this.span) / focus.width >= FlameGraph.NARROWEST);
    if (key === "ArrowUp") return cursor.parent;
    if (key === "ArrowDown" && cursor.row < focus.row) return this.tree.find(focus.path.slice(0, cursor.row + 1));
    if (key === "ArrowDown") return drawn(cursor).sort((a, b) => b.width - a.width)[0];
    const siblings = cursor.row > focus.row ? drawn(cursor.parent) : [cursor];
    return siblings[siblings.indexOf(cursor) + (key === "ArrowLeft" ? -1 : 1)];
  }

  takeKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") this.onZoom(this.cursor);
    else if (event.key.startsWith("Arrow")) {
      this.cursor = this.neighbour(event.key) ?? this.cursor;
      for (const box of this.boxes.children)
        if (box.classList.toggle("cursor", box.node === this.cursor)) box.scrollIntoView({ block: "nearest" });
      this.onPoint(this.cursor);
    } else return;
    event.preventDefault();
  }
}

// The functions by self and total time, and the callers and callees of one of them.
class FunctionTable {
  static ROWS_AT_ONCE = 25;

  constructor(tree, unit, onChoose) {
    Object.assign(this, { tree, unit, onChoose, sortedBy: 0, limit: FunctionTable.ROWS_AT_ONCE });
    const share = (part) => `${amountOf(part, unit)} (${percentOf(part, tree.root.value)})`;
    const change = (part) => changeOf(part, unit), plain = (part) => amountOf(part, unit);
    // Each has a title, a value, and a way to write that.
    this.columns = tree.differential
      ? [["Change in self", (f) => f.self - f.selfBase, change], ["Change in total", (f) => f.value - f.base, change],
         ["Total before", (f) => f.base, plain], ["Total after", (f) => f.value, plain]]
      : [["Self", (f) => f.self, share], ["Total", (f) => f.value, share]];
    this.element = make("div.tables");
  }

  tableOf(title, sums, columns, heading = (text) => text) {
    const rows = sums.map((sum) => make("tr", {},
      ...columns.map(([, valueOf, write]) => make("td", {}, write(valueOf(sum)))),
      make("td", {}, make("button.name", { click: () => this.onChoose(sum.name) }, sum.name))));
    const headings = columns.map(([text], i) => make("th", {}, heading(text, i)));
    return make(`table.${title.toLowerCase().split(" ")[0]}`, {},
      make("thead", {}, make("tr", {}, ...headings, make("th", {}, title))), make("tbody", {}, ...rows));
  }

  static largestFirst(sums, [, valueOf]) {
    return sums.sort((a, b) => Math.abs(valueOf(b)) - Math.abs(valueOf(a)) || b.value - a.value);
  }

  relatives(title, sums) {
    const column = this.columns[1], sorted = FunctionTable.largestFirst([...sums.values()], column);
    return sums.size ? [this.tableOf(title, sorted.slice(0, this.limit), [column])] : [];
  }

  // `found` is the result of a search, or null.
  paint(found = this.found) {
    const all = [...this.tree.functions.values()].filter((f) => !found?.isFunction || found.names.has(f.name));
    const shown = FunctionTable.largestFirst(all, this.columns[this.sortedBy]).slice(0, this.limit);
    const again = (change, selector) => () => {
      change();
      this.paint();
      this.element.querySelector(selector)?.focus({ preventScroll: true });
    };
    const parts = [this.tableOf("Function", shown, this.columns, (text, i) => make("button", {
      "aria-pressed": String(i === this.sortedBy), click: again(() => (this.sortedBy = i), "[aria-pressed=true]"),
    }, text))];
    if (all.length > shown.length)
      parts.push(make("button.more", { click: again(() => (this.limit *= 4), ".more") },
        `Show more of the ${all.length} functions`));
    if (found?.isFunction && all.length === 1)
      parts.push(...this.relatives(`Callers of ${all[0].name}`, this.tree.callersOf(all[0].name)),
        ...this.relatives(`Callees of ${all[0].name}`, this.tree.calleesOf(all[0].name)));
    else parts.push(make("p.note", {}, "Choose a function to see its callers."));
    this.found = found;
    this.element.replaceChildren(...parts);
  }
}

class Viewer {
  // `earlier` is a profile to compare with. One that `isAlone` on its page takes the
  // keys of the whole page, and keeps its zoom and search in the address.
  constructor(profile, { earlier, isAlone } = {}) {
    Object.assign(this, { unit: profile.unit, isAlone, mayBeExact: true });
    this.tree = new CallTree(profile, earlier);
    this.graph = new FlameGraph(this.tree, { onPoint: (node) => this.describe(node), onZoom: (node) => this.zoom(node) });
    this.table = new FunctionTable(this.tree, this.unit, (name) => {
      this.searchFor(name);
      this.table.element.querySelector(".name").focus();
    });
    this.input = make("input", {
      type: "search", placeholder: "Search", "aria-label": "Search for a function",
      input: () => this.searchFor(this.input.value),
    });
    this.reset = make("button.reset", { disabled: "", click: () => this.zoom(this.tree.root) }, "Reset zoom");
    [this.matched, this.how] = [make("strong.matched"), make("span.how")];
    this.details = make("div.details", { "aria-live": "polite" });

    const body = [
      make("div.bar", {}, make("div", {}, this.input, this.reset, make("span", { role: "status" }, this.matched, " ", this.how)), this.details),
      this.graph.element,
      make("details", { open: isAlone ? "" : false }, make("summary", {}, "Functions"), this.table.element),
    ];
    this.element = make("section.viewer", {},
      make("h2", {}, profile.title), ...this.notesOn(profile, earlier),
      ...(this.tree.root.width > 0 ? body : [make("p.empty", {}, "This profile has no samples.")]));
    this.element.addEventListener("keydown", (event) => this.takeKey(event));
    this.element.viewer = this;
    this.describe(this.tree.root);
    this.table.paint(null);
    if (isAlone) this.restore();
  }

  notesOn(profile, earlier) {
    const note = (text) => make("p.note", {}, text);
    const notes = [make("p.when", {}, describeTime(profile)), ...profile.notes.map(note)];
    if (earlier)
      notes.push(make("p.when", {}, `Compared with ${describeTime(earlier)}, scaled to the same recorded time`),
        ...earlier.notes.map(note));
    if (this.tree.differential)
      notes.push(note("Red grew and blue shrank. A stack is as wide as the larger of its two values."));
    return notes;
  }

  describe({ name, value, base }) {
    const amounts = this.tree.differential
      ? `${amountOf(base, this.unit)} → ${amountOf(value, this.unit)}, ${changeOf(value - base, this.unit)}`
      : `${amountOf(value, this.unit)}, ${percentOf(value, this.tree.root.value)}`;
    this.details.replaceChildren(make("span", {}, name), make("span", {}, ` (${amounts})`));
  }

  zoom(node) {
    this.graph.zoom(node);
    this.describe(node);
    this.reset.disabled = node === this.tree.root;
    this.remember();
  }

  // What a search has counted, in words.
  explain(found) {
    const names = found.isFunction ? countOf(found.names.size, "function", "functions")
      : countOf(found.names.size, "process or target", "processes or targets");
    const offer = (text, mayBeExact) => make("button.scope", { click: () => this.searchFor(this.input.value, mayBeExact) }, text);
    if (found.how === "none") return ["No name matches."];
    if (found.how === "pattern") return [`in ${names} that this pattern matches.`];
    if (found.how === "part")
      return [`in ${names} with this in the name. `, ...(this.mayBeExact ? [] : [offer("Count only the exact name", true)])];
    return ["under exactly this name. ",
      ...(found.longer ? [offer(`Also count ${countOf(found.longer, "longer name", "longer names")}`, false)] : [])];
  }

  searchFor(words, mayBeExact = true) {
    const found = words ? this.tree.search(words, mayBeExact) : null, { root } = this.tree;
    if (this.input.value !== words) this.input.value = words;
    this.mayBeExact = mayBeExact;
    this.matched.textContent = !found ? "" : "Matched: " +
      (this.tree.differential ? `${percentOf(found.base, root.base)} → ` : "") + percentOf(found.value, root.value);
    this.how.replaceChildren(...(found ? this.explain(found) : []));
    this.graph.matches = found?.matches ?? (() => false);
    this.graph.paint();
    this.table.paint(found);
    this.remember();
  }

  takeKey(event) {
    const isTyping = event.target.matches("input, select");
    if (event.key === "Escape" && this.reset.disabled) this.searchFor("");
    else if (event.key === "Escape" && event.target !== this.input) this.zoom(this.tree.root);
    else if ((event.key === "/" && !isTyping) || (event.key === "f" && (event.ctrlKey || event.metaKey))) this.input.select();
    else return;
    event.preventDefault();
  }

  // Browsers refuse to change the address too often, so this waits for a pause.
  remember() {
    if (!this.isAlone) return;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      const state = new URLSearchParams();
      if (this.input.value) state.set(this.mayBeExact ? "search" : "contains", this.input.value);
      for (const name of this.graph.focus.path) state.append("zoom", name);
      if (this.element.isConnected) history.replaceState(null, "", `${location.href.split("#")[0]}${String(state) && "#"}${state}`);
    }, 100);
  }

  restore() {
    const state = new URLSearchParams(location.hash.slice(1));
    this.zoom(this.tree.find(state.getAll("zoom")));
    this.searchFor(state.get("search") ?? state.get("contains") ?? "", !state.has("contains"));
  }
}

// Keys that are pressed outside a viewer go to the one that is alone on its page.
document.addEventListener("keydown", (event) => {
  const viewer = document.querySelector(".viewer")?.viewer;
  if (viewer?.isAlone && !viewer.element.contains(event.target)) viewer.takeKey(event);
});

// Puts a viewer in the place of each still picture. An SVG file has only its root.
(document.head ?? document.documentElement).append(make("style", {}, VIEWER_STYLE));
for (const picture of document.querySelectorAll("svg.flame")) {
  const profile = JSON.parse(picture.querySelector("metadata").textContent);
  const isFile = picture === document.documentElement;
  const { element } = new Viewer(profile, { isAlone: isFile || picture.parentNode.matches("main") });
  if (isFile) {
    picture.querySelector(".still").replaceWith(
      draw("foreignObject", { width: "100%", height: "100%" }, make("div.whole-window", {}, element)));
    picture.removeAttribute("viewBox");
    for (const side of ["width", "height"]) picture.setAttribute(side, "100%");
  } else picture.replaceWith(element);
}

"use strict";
const { files, infos, stages } = JSON.parse(document.getElementById("data").textContent);
const [ORIGIN, SITE, LINK, FILE, LINE] = [0, 1, 2, 3, 4]; // the fields of an info
const MARKS = { new: 1, edited: 2, plumbing: 4, backward: 8 };
const ROW_HEIGHT = 18;
const MAX_DRAWN = 150;
const $ = (id) => document.getElementById(id);

// Text only ever enters the page as text nodes.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Selection

const NOTHING = { row: null, derived: [], origins: new Set(), lines: new Set() };
let selection = NOTHING;
let drawn = null;

const infosOf = (row) => [row.info, ...(row.also ?? [])];
const lineKey = (file, line) => `${file}:${line}`;

function descendants(isSeed) {
  const marked = new Uint8Array(infos.length); // origins come before what derives from them
  infos.forEach((info, k) => {
    marked[k] = isSeed(info, k) || marked[info[ORIGIN]] || marked[info[SITE]] ? 1 : 0;
  });
  return marked;
}

function chain(start) {
  const found = [];
  for (let k = start; k >= 0; k = infos[k][ORIGIN]) found.push(k);
  return found;
}

const placeOf = (start) => infos[chain(start).find((k) => infos[k][FILE] >= 0)];

function placeText(info) {
  if (!info) return "";
  const file = files[info[FILE]];
  const text = file.lines.find(([number]) => number === info[LINE])?.[1] ?? "";
  return `${file.name.split(/[\\/]/).pop()}:${info[LINE]}  ${text.trim()}`;
}

function lighting(row) {
  if (row.source) return selection.lines.has(row.source) ? (selection.row?.source ? "derived" : "origin") : "";
  if (row.head || row.marks & MARKS.plumbing) return "";
  if (row.id === selection.row?.id || infosOf(row).some((k) => selection.derived[k])) return "derived";
  return selection.origins.has(row.info) ? "origin" : "";
}

function traceText(row) {
  const lines = [`${row.text}  : ${row.type}`, "", "Trace, newest first:"];
  for (const k of chain(row.info)) {
    const info = infos[k];
    const call = info[SITE] >= 0 ? `  inlined at ${placeText(placeOf(info[SITE]))}` : "";
    lines.push(info[LINK] ? `  ${info[LINK]}${call}` : `  source ${placeText(placeOf(k))}`);
  }
  const others = new Set((row.also ?? []).map((k) => `  ${placeText(placeOf(k))}`));
  return [...lines, ...(others.size ? ["", "Fused or forward nodes:", ...others] : [])].join("\n");
}

function select(row, from) {
  if (!row) {
    selection = NOTHING;
    $("trace").textContent = "Nothing is selected.";
  } else if (row.source) {
    const derived = descendants((info) => lineKey(info[FILE], info[LINE]) === row.source);
    selection = { row, derived, origins: new Set(), lines: new Set([row.source]) };
  } else {
    const origins = new Set(infosOf(row).flatMap(chain));
    const places = infosOf(row).map(placeOf).filter(Boolean);
    const lines = new Set(places.map((info) => lineKey(info[FILE], info[LINE])));
    selection = { row, derived: descendants((_, k) => k === row.info), origins, lines };
    $("trace").textContent = traceText(row);
  }
  for (const column of columns) column.reveal(column !== from);
  if (row?.source) {
    const counts = columns.slice(1).map((column) => `  ${column.name.padEnd(20)}${column.hits.textContent || 0}`);
    $("trace").textContent = [row.text.trim(), "", "Nodes from this line:", ...counts].join("\n");
  }
  if (row?.id !== undefined && from?.name) drawn = { column: from, head: from.headOf(row) };
  if (drawn) draw();
}

// Columns. Only the rows in view exist in the document, so size hardly matters.

class Column {
  constructor(section, name, summary, rows) {
    Object.assign(this, { section, name, all: rows });
    this.hits = element("span", "hits");
    this.title = element("button", "title", element("b", "", name ?? "source"), this.hits, element("small", "", summary));
    this.content = element("div", "");
    this.viewport = element("div", "rows", this.content);
    section.append(this.title, this.viewport);
    this.viewport.addEventListener("scroll", () => this.render());
    new ResizeObserver(() => this.render()).observe(this.viewport);
    this.filter();
  }

  filter() {
    this.rows = this.all.filter((row) => $("plumbing").checked || !(row.marks & MARKS.plumbing));
    this.render();
  }

  headOf(row) {
    return this.all.slice(0, this.all.indexOf(row)).findLast((other) => other.head);
  }

  reveal(scroll) {
    const lit = this.rows.map(lighting);
    const count = lit.filter((light) => light === "derived").length;
    this.hits.textContent = this.name && count ? count : "";
    const first = lit.findIndex(Boolean);
    if (scroll && first >= 0) {
      this.render(); // the content must have its height before it can scroll
      this.viewport.scrollTop = (first - 4) * ROW_HEIGHT;
    }
    this.render();
  }

  render() {
    const start = Math.max(0, Math.floor(this.viewport.scrollTop / ROW_HEIGHT) - 10);
    const shown = this.rows.slice(start, start + Math.ceil(this.viewport.clientHeight / ROW_HEIGHT) + 20);
    this.content.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.content.style.paddingTop = `${start * ROW_HEIGHT}px`;
    this.content.replaceChildren(...shown.map((row) => this.rowElement(row)));
  }

  rowElement(row) {
    if (row.head) {
      const made = element("div", "row head", row.head, " ", element("span", "", this.name ? "draw" : ""));
      if (this.name) made.onclick = () => ((drawn = { column: this, head: row }), draw());
      return made;
    }
    const marks = Object.keys(MARKS).filter((mark) => row.marks & MARKS[mark]);
    const className = ["row", ...marks, lighting(row), row === selection.row ? "chosen" : ""].join(" ");
    const parts = row.source
      ? [element("span", "", `${String(row.number).padStart(4)}  `), row.text]
      : [row.text, element("span", "", row.type === "?" ? "" : `  : ${row.type}`)];
    const made = element("div", className, ...parts);
    made.onclick = () => select(row, this);
    return made;
  }
}

// Drawing: operands to the left of their users.

function nearby(rows) {
  const byId = new Map(rows.map((row) => [row.id, row]));
  const neighbours = new Map(rows.map((row) => [row, []]));
  for (const row of rows) {
    for (const used of (row.uses ?? []).map((id) => byId.get(id)).filter(Boolean)) {
      neighbours.get(row).push(used);
      neighbours.get(used).push(row);
    }
  }
  const found = new Set([byId.get(selection.row?.id) ?? rows.find(lighting) ?? rows.at(-1)]);
  for (const row of found) {
    for (const other of neighbours.get(row)) if (found.size < MAX_DRAWN) found.add(other);
  }
  return rows.filter((row) => found.has(row));
}

function layout(rows) {
  const boxes = new Map();
  const layers = [];
  for (const row of rows) {
    const inputs = (row.uses ?? []).map((id) => boxes.get(id)).filter(Boolean);
    const layer = Math.max(-1, ...inputs.map((box) => box.layer)) + 1;
    const label = row.text.replace(" = ", " ").split("(")[0].slice(0, 24);
    const box = { row, inputs, layer, label, width: 7.3 * label.length + 12 };
    boxes.set(row.id, box);
    (layers[layer] ??= []).push(box);
  }
  let x = 2;
  for (const layer of layers) {
    const pull = (box) => box.inputs.reduce((sum, input) => sum + input.y, 0) / (box.inputs.length || 1);
    let y = -28;
    for (const box of layer.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(box, { x, y: (y = Math.max(y + 30, pull(box))) });
    }
    x += Math.max(...layer.map((box) => box.width)) + 30;
  }
  return [[...boxes.values()], x];
}

function draw() {
  const { column, head } = drawn;
  const following = column.all.slice(column.all.indexOf(head) + 1);
  const end = following.findIndex((row) => row.head);
  const all = following.slice(0, end < 0 ? undefined : end).filter((row) => !(row.marks & MARKS.plumbing));
  const rows = all.length > MAX_DRAWN ? nearby(all) : all;
  const [boxes, width] = layout(rows);
  const picture = shape("svg", { width, height: Math.max(0, ...boxes.map((box) => box.y)) + 26 });
  for (const { x, y, inputs } of boxes) {
    for (const input of inputs) {
      const [x0, y0] = [input.x + input.width, input.y + 10];
      picture.append(shape("path", { d: `M${x0} ${y0} C${x0 + 20} ${y0} ${x - 20} ${y + 10} ${x} ${y + 10}` }));
    }
  }
  for (const { row, x, y, width, label } of boxes) {
    const group = shape("g", { class: lighting(row) }, shape("title", {}, row.text));
    group.append(shape("rect", { x, y, width, height: 20, rx: 4 }), shape("text", { x: x + width / 2, y: y + 14 }, label));
    group.onclick = () => select(row, column);
    picture.append(group);
  }
  const part = rows.length < all.length ? `, ${rows.length} of ${all.length} nodes, around the selection` : "";
  $("drawing").replaceChildren(element("div", "", `${head.head}, after ${column.name}${part}`), picture);
  picture.querySelector(".derived")?.scrollIntoView({ block: "nearest", inline: "center" });
}

function stageColumn(stage) {
  const nodes = stage.rows.filter((row) => !row.head && !(row.marks & MARKS.plumbing));
  const count = (mark) => nodes.filter((row) => row.marks & mark).length;
  const changes = `+${count(MARKS.new)} ~${count(MARKS.edited)} -${stage.removed}`;
  const summary = `${nodes.length} nodes  ${changes}  ${stage.ms.toFixed(1)} ms`;
  const isQuiet = !count(MARKS.new | MARKS.edited) && !stage.removed && stage !== stages.at(-1);
  const section = $("stages").appendChild(element("section", isQuiet ? "folded" : ""));
  section.dataset.stage = stage.name;
  const column = new Column(section, stage.name, summary, stage.rows);
  column.title.title = summary;
  column.title.onclick = () => (section.classList.toggle("folded"), column.reveal(true));
  return column;
}

const sourceRows = files.flatMap((file, k) => [
  { head: file.name },
  ...file.lines.map(([number, text]) => ({ source: lineKey(k, number), number, text })),
]);
const columns = [new Column($("source"), null, `${files.length} file(s)`, sourceRows), ...stages.map(stageColumn)];
$("plumbing").onchange = () => columns.forEach((column) => column.filter());
document.onkeydown = (event) => event.key === "Escape" && select(null);

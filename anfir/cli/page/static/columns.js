// A column lists the source or one stage. Only the rows near the view exist in the document, and
// a row keeps its element while it is there, so that selected text survives a repaint.

const ROW_HEIGHT = 18;
const OVERSCAN = 20;
const MAX_ROW_TEXT = 1000; // characters; the details have the whole text
const TOKENS = /('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(@[^\s(),:]+)|(^%\d+ =)|((?<=^%\d+ = )[\w.<>]+)/g;
const TOKEN_CLASSES = ["string", "graph", "name", "operator"];

function coloured(text) {
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(TOKENS)) {
    const name = TOKEN_CLASSES[found.slice(1).findIndex(Boolean)];
    parts.push(text.slice(end, found.index), element("span", name, found[0]));
    end = found.index + found[0].length;
  }
  return [...parts, text.slice(end)];
}

function rowContent(row) {
  if (row.kind === "head") return [`subgraph ${row.text}  `, element("span", "link", "draw")];
  if (!row.stage) return [row.text];
  return [...coloured(shorten(row.text, MAX_ROW_TEXT)), element("span", "type", typeSuffix(row))];
}

const rowClasses = (row) =>
  classes(row.kind, lighting(row), row.token && "token", row.forward && "backward", row === view.selection.row && "chosen");

class Column {
  // `actions` are activate(row, column), draw(column), enter(column) and step(column, direction).
  constructor(section, name, summary, listing, actions) {
    Object.assign(this, { section, name, listing, actions, cursor: null, hits: [], rows: [] });
    this.elements = new Map();
    this.badge = element("span", "hits");
    this.title = element(section.dataset.stage === undefined ? "div" : "button", "title");
    this.title.append(element("b", "", name), this.badge, element("small", "", ...summary));
    this.bar = element("div", "bar", this.title);
    this.content = element("div", "");
    this.viewport = element("div", "rows", this.content);
    Object.assign(this.viewport, { tabIndex: 0, role: "listbox", ariaLabel: name });
    section.append(this.bar, this.viewport);
    this.viewport.addEventListener("scroll", () => this.render());
    this.viewport.addEventListener("focus", () => this.takeFocus());
    new ResizeObserver(() => this.render()).observe(this.viewport);
    this.bindKeys();
  }

  get isFolded() {
    return this.section.classList.contains("folded");
  }

  get pageSize() {
    return Math.floor(this.viewport.clientHeight / ROW_HEIGHT);
  }

  get topIndex() {
    return Math.ceil(this.viewport.scrollTop / ROW_HEIGHT);
  }

  bindKeys() {
    const move = (step) => this.moveCursor(this.rows[clamp(this.rows.indexOf(this.cursor) + step, 0, this.rows.length - 1)]);
    const activate = () => this.cursor && this.actions.activate(this.cursor, this);
    onKeys(this.viewport, {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      PageDown: () => move(this.pageSize),
      PageUp: () => move(-this.pageSize),
      Home: () => move(-Infinity),
      End: () => move(Infinity),
      ArrowLeft: (event) => (event.shiftKey ? this.viewport.scrollBy(-80, 0) : this.actions.step(this, -1)),
      ArrowRight: (event) => (event.shiftKey ? this.viewport.scrollBy(80, 0) : this.actions.step(this, 1)),
      Enter: activate,
      " ": activate,
      d: () => this.actions.draw(this),
    });
  }

  takeFocus() {
    if (!this.isInView(this.cursor)) this.cursor = this.rows[this.topIndex] ?? null;
    this.actions.enter(this);
    this.render();
  }

  fold(isFolded) {
    this.section.classList.toggle("folded", isFolded);
    this.title.ariaExpanded = String(!isFolded);
    this.render();
  }

  isInView(row) {
    const index = this.rows.indexOf(row);
    return index >= 0 && index >= this.topIndex - 1 && index <= this.topIndex + this.pageSize;
  }

  // Applies the view's switches, and keeps the cursor, or else the top row, at its height.
  filter() {
    const anchor = this.isInView(this.cursor) ? this.cursor : this.rows[this.topIndex];
    const offset = this.rows.indexOf(anchor) * ROW_HEIGHT - this.viewport.scrollTop;
    const isShown = (row) => (view.showsTokens || !row.token) && (!row.gap || row.gap.isOpen);
    const nearest = (row) => this.listing.slice(0, this.listing.indexOf(row) + 1).findLast(isShown);
    this.rows = this.listing.filter(isShown);
    this.cursor = nearest(this.cursor) ?? null;
    this.content.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.content.style.paddingTop = 0;
    if (anchor) this.viewport.scrollTop = this.rows.indexOf(nearest(anchor)) * ROW_HEIGHT - offset;
    this.findHits();
  }

  findHits() {
    this.hits = this.rows.filter(isHit);
    this.badge.textContent = this.hits.length || "";
    this.render();
  }

  revealSelection() {
    const lit = this.rows.filter((row) => row.change !== "removed" && lighting(row));
    const chosen = view.selection.row;
    const row = lit.find((x) => x.stage && x.id === chosen.id) ?? lit.find((x) => lighting(x) === "derived") ?? lit[0];
    if (row) this.moveCursor(row, 4);
  }

  // Scrolls no further than is needed to leave `margin` rows on each side.
  moveCursor(row, margin = 0) {
    if (!row) return;
    this.cursor = row;
    const { scrollTop, clientHeight } = this.viewport;
    const top = this.rows.indexOf(row) * ROW_HEIGHT;
    const room = Math.min(margin * ROW_HEIGHT, clientHeight / 3);
    if (margin && !this.isInView(row)) this.viewport.scrollTop = top - room;
    else this.viewport.scrollTop = clamp(scrollTop, top + ROW_HEIGHT + room - clientHeight, top - room);
    this.render();
  }

  render() {
    const start = Math.max(0, this.topIndex - OVERSCAN);
    const shown = this.isFolded ? [] : this.rows.slice(start, this.topIndex + this.pageSize + OVERSCAN);
    const wanted = new Set(shown);
    for (const [row, made] of this.elements) {
      if (wanted.has(row)) continue;
      made.remove();
      this.elements.delete(row);
    }
    this.content.style.paddingTop = `${start * ROW_HEIGHT}px`;
    let following = this.content.firstChild;
    for (const row of shown) {
      if (this.elements.has(row)) following = following.nextSibling;
      else this.elements.set(row, this.content.insertBefore(this.rowElement(row), following));
      this.paint(row, this.elements.get(row));
    }
    this.viewport.ariaActiveDescendantElement = this.elements.get(this.cursor) ?? null;
  }

  paint(row, made) {
    const states = [matches(row) && "match", row === this.cursor && "cursor", row === errorLine && "error"];
    made.className = classes("row", rowClasses(row), row.change, ...states);
    made.ariaSelected = String(row === view.selection.row);
    if (row.kind === "gap") made.textContent = `${row.isOpen ? "▾" : "▸"} ${row.text}`;
  }

  rowElement(row) {
    const made = element("div", "", ...rowContent(row));
    made.role = "option";
    if (row.kind === "line") made.dataset.line = row.number;
    if (row.path) made.title = row.path;
    made.addEventListener("click", () => {
      const text = getSelection();
      if (!text.isCollapsed && text.containsNode(made, true)) return; // the end of a drag over text
      this.cursor = row;
      this.actions.activate(row, this);
      this.render();
    });
    return made;
  }
}

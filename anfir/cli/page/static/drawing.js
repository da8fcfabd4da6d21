// The picture of one graph, with operands above their users.

const MAX_LABEL = 26;
const [MIN_SCALE, READABLE_SCALE, MAX_SCALE] = [0.03, 0.7, 3];

class Drawing {
  // `actions` are follow(row) and open(head).
  constructor(actions) {
    Object.assign(this, { actions, head: null, layout: null, x: 0, y: 0, scale: 1, svg: $("drawing") });
    this.ruler = document.createElement("canvas").getContext("2d");
    this.ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;
    const [zoomIn, zoomOut, fit] = [() => this.zoom(1.25), () => this.zoom(0.8), () => this.fit()];
    $("zoom-in").addEventListener("click", zoomIn);
    $("zoom-out").addEventListener("click", zoomOut);
    $("fit").addEventListener("click", fit);
    onDrag(this.svg, (dx, dy) => this.pan(dx, dy), 4);
    onKeys(this.svg, {
      "+": zoomIn,
      "=": zoomIn,
      "-": zoomOut,
      0: fit,
      ArrowLeft: () => this.pan(60, 0),
      ArrowRight: () => this.pan(-60, 0),
      ArrowUp: () => this.pan(0, 60),
      ArrowDown: () => this.pan(0, -60),
    });
    this.svg.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    let width = this.size.width;
    new ResizeObserver(() => {
      this.pan((this.size.width - width) / 2, 0);
      width = this.size.width;
    }).observe(this.svg);
  }

  get size() {
    return this.svg.getBoundingClientRect();
  }

  // The layout is kept for as long as it has the row of interest, so the picture holds still.
  show(head) {
    const isSame = head === this.head;
    if (!isSame || this.showsTokens !== view.showsTokens) {
      Object.assign(this, { head, showsTokens: view.showsTokens, whole: edgesOf(head), layout: null });
    }
    const { rows } = this.whole;
    const centre = rows.find((row) => row.id === view.selection.row?.id) ?? rows.findLast(lighting);
    if (!this.layout || (centre && !this.layout.boxes.has(centre))) {
      this.build(rows.length > MAX_DRAWN ? neighbourhood(this.whole, centre ?? rows.at(-1)) : this.whole);
      this.fit(isSame ? this.scale : READABLE_SCALE, isSame ? this.scale : 1);
      this.reveal(centre ?? this.layout.boxes.keys().next().value);
    } else if (centre) this.reveal(centre);
    this.paint();
  }

  labelsOf(row) {
    const label = row.kind === "return" ? "Return" : `${row.text.split(" ")[0]} ${row.label ?? ""}`.trim();
    const note = row.head === this.head ? (row.type ?? "") : `from ${row.head.text}`;
    return [shorten(label, MAX_LABEL), shorten(note, MAX_LABEL)];
  }

  build(part) {
    const widthOf = (row) => {
      const [label, note] = this.labelsOf(row).map((text) => this.ruler.measureText(text).width);
      return Math.max(label, 0.85 * note, 30) + 20;
    };
    this.layout = layOut(part, widthOf);
    const { boxes, routes } = this.layout;
    const scene = [];
    for (const route of routes) {
      scene.push((route.element = shape("path", { d: pathOf(route), "data-from": route.from.id, "data-to": route.to.id })));
      const { x, y } = route.stops.at(-1);
      if (route.count > 1) scene.push(shape("text", { class: "times", x: x + 5, y: y - BOX_HEIGHT / 2 - 4 }, `×${route.count}`));
    }
    for (const [row, box] of boxes) scene.push((box.element = this.boxElement(row, box)));
    $("scene").replaceChildren(...scene);
    const total = this.whole.rows.length;
    const note = boxes.size < total ? `${boxes.size} of ${total}, ` : "";
    $("caption").replaceChildren(element("b", "", this.head.text), element("small", "", `${note}after ${this.head.stage.name}`));
  }

  boxElement(row, { x, y, width }) {
    const [label, note] = this.labelsOf(row);
    const made = shape(
      "g",
      { "data-id": row.id },
      shape("title", {}, shorten(row.text, MAX_ROW_TEXT) + typeSuffix(row)),
      shape("rect", { x: x - width / 2, y: y - BOX_HEIGHT / 2, width, height: BOX_HEIGHT, rx: 4 }),
      shape("text", { x, y: y + (note ? -2 : 4) }, label),
      shape("text", { class: "type", x, y: y + 11 }, note),
    );
    made.addEventListener("click", () => this.actions.follow(row));
    if (row.calls) made.addEventListener("dblclick", () => this.actions.open(row.stage.byId.get(row.calls[0])));
    return made;
  }

  paint() {
    for (const [row, box] of this.layout?.boxes ?? []) {
      box.element.setAttribute("class", classes("box", rowClasses(row), row.head !== this.head && "outside"));
    }
    for (const route of this.layout?.routes ?? []) {
      const isChosen = [route.from, route.to].includes(view.selection.row);
      route.element.setAttribute("class", classes("edge", route.kind, isChosen && "chosen"));
    }
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    $("scene").setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  // The point (x, y) of the pane stays where it is.
  zoom(factor, x = this.size.width / 2, y = this.size.height / 2) {
    const old = this.scale;
    this.scale = clamp(old * factor, MIN_SCALE, MAX_SCALE);
    const shrink = 1 - this.scale / old;
    this.pan((x - this.x) * shrink, (y - this.y) * shrink);
  }

  wheel(event) {
    event.preventDefault();
    this.zoom(Math.exp(-clamp(event.deltaY, -120, 120) / 400), event.clientX - this.size.left, event.clientY - this.size.top);
  }

  fit(smallest = MIN_SCALE, largest = 1) {
    if (!this.layout) return;
    const { width, height } = this.layout;
    this.scale = clamp(Math.min(this.size.width / width, this.size.height / height), smallest, largest);
    this.x = (this.size.width - width * this.scale) / 2;
    this.y = Math.max(0, (this.size.height - height * this.scale) / 2);
    this.pan(0, 0);
  }

  // Centres the row's box on each axis along which it is out of view, as far as the picture reaches.
  reveal(row) {
    const box = this.layout.boxes.get(row);
    const shift = (axis, size) => {
      const [room, at] = [this.size[size], box[axis] * this.scale];
      if (Math.abs(this[axis] + at - room / 2) <= (room - box[size] * this.scale) / 2) return 0;
      const spare = room - this.layout[size] * this.scale;
      return (spare > 0 ? spare / 2 : clamp(room / 2 - at, spare, 0)) - this[axis];
    };
    this.pan(shift("x", "width"), shift("y", "height"));
  }
}

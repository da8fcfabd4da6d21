// Builds the panes and connects them.

let current; // the column whose cursor the keys and "next hit" move

const columnActions = { activate, draw: drawAtCursor, enter, step };
const graphActions = { follow, open: openGraph };
const drawing = new Drawing(graphActions);

function select(row, from) {
  view.selection = !row ? NOTHING : row.kind === "line" ? selectionOfLine(row) : selectionOfNode(row);
  findHits();
  for (const column of columns) if (column !== from) column.revealSelection();
  showDetails(row, graphActions);
  const head = row && headToDraw(row.original ?? row);
  if (head) drawing.show(head);
  else drawing.paint();
}

// The picture stays on its graph if that shows the row. For a source line it stays in its stage.
function headToDraw(row) {
  if (row.head) return drawing.layout?.boxes.has(row) ? drawing.head : row.head;
  if (drawing.head?.members.some(lighting)) return drawing.head;
  return drawing.head?.stage.rows.find(lighting)?.head;
}

function activate(row, column) {
  if (row.kind === "gap") {
    row.isOpen = !row.isOpen;
    column.filter();
  } else if (row.kind === "head") {
    const head = row.original ?? row;
    showDetails(head, graphActions);
    drawing.show(head);
  } else if (row.kind !== "file") select(row, column);
}

// Moves the cursor to a row that was picked outside its column.
function goTo(row) {
  if (row.token && !view.showsTokens) $("tokens").click();
  bringIntoView(row.stage.column);
  row.stage.column.moveCursor(row, 4);
}

function follow(row) {
  goTo(row);
  select(row, row.stage.column);
}

function openGraph(head) {
  goTo(head);
  activate(head, head.stage.column);
}

function drawAtCursor(column) {
  const head = column.cursor?.head ?? column.rows[0]?.head;
  if (head) drawing.show(head);
}

function enter(column) {
  current = column;
  for (const other of columns) other.section.classList.toggle("current", other === column);
  for (const stage of stages) stage.entry.classList.toggle("current", stage.column === column);
}

function unfold(column) {
  if (!column.isFolded) return;
  column.fold(false);
  column.revealSelection();
  showPosition();
}

function bringIntoView(column) {
  unfold(column);
  column.section.scrollIntoView({ inline: "nearest", block: "nearest" });
  enter(column);
}

function step(from, direction) {
  const unfolded = columns.filter((column) => !column.isFolded);
  const column = unfolded[unfolded.indexOf(from) + direction];
  if (!column) return;
  bringIntoView(column);
  column.viewport.focus();
}

// Hits

const allHits = () => columns.flatMap((column) => (column.isFolded ? [] : column.hits.map((row) => ({ column, row }))));

function findHits() {
  for (const column of columns) column.findHits();
  for (const stage of stages) stage.badge.textContent = stage.column.badge.textContent;
  showPosition();
}

function showPosition() {
  const hits = allHits();
  const index = hits.findIndex(({ column, row }) => column === current && row === column.cursor);
  const count = view.query || view.selection.row ? plural(hits.length, "hit") : "";
  $("position").textContent = index >= 0 ? `${index + 1} of ${hits.length}` : count;
}

// Goes to the nearest hit after the cursor, or before it, and wraps around at the ends.
function nextHit(direction, mayStay = false) {
  const hits = direction > 0 ? allHits() : allHits().reverse();
  const positions = new Map(current.rows.map((row, k) => [row, k]));
  const isAhead = ({ column, row }) => {
    const ahead = columns.indexOf(column) - columns.indexOf(current) || positions.get(row) - (positions.get(current.cursor) ?? -1);
    return ahead * direction > 0 || (mayStay && ahead === 0);
  };
  const hit = hits.find(isAhead) ?? hits[0];
  if (!hit) return;
  bringIntoView(hit.column);
  hit.column.moveCursor(hit.row, 4);
  if (document.activeElement.matches(".rows")) hit.column.viewport.focus();
  showPosition();
}

function search(text) {
  $("search").value = text;
  view.query = text.toLowerCase();
  document.body.classList.toggle("searching", Boolean(text));
  findHits();
  if (text) nextHit(1, true);
}

function clear() {
  if (document.activeElement === $("search")) current.viewport.focus();
  if (view.query) search("");
  else select(null);
}

// Setting up

function stageColumn(stage) {
  const { nodes, tokens } = stage.counts;
  const size = plural(nodes, "node") + (tokens ? ` (${plural(tokens, "token")})` : "");
  const summary = [`${size}  `, ...changeCounts(stage), ` ${stage.ms.toFixed(1)} ms`];
  const [section, handle] = [element("section", ""), element("div", "splitter")];
  section.dataset.stage = stage.name;
  $("stages").append(section, handle);
  splitter(handle, section, stage.name);
  handle.tabIndex = -1;
  const column = (stage.column = new Column(section, stage.name, summary, stage.listing, columnActions));
  column.bar.append(button("draw", () => drawAtCursor(column), "draw"));
  column.title.addEventListener("click", () => {
    if (column.isFolded) unfold(column);
    else column.fold(true);
    showPosition();
  });
  column.fold(stage.isQuiet && stage !== stages.at(-1));
  return column;
}

function goToStage({ column }) {
  bringIntoView(column);
  column.viewport.focus();
  drawAtCursor(column);
}

function bindControls() {
  for (const handle of document.querySelectorAll("[data-resizes]")) {
    splitter(handle, $(handle.dataset.resizes), `the ${handle.dataset.resizes} pane`);
  }
  $("tokens").checked = false; // a browser may restore it on reload
  $("tokens").addEventListener("change", () => {
    view.showsTokens = $("tokens").checked;
    for (const column of columns) column.filter();
    findHits();
    if (drawing.head) drawing.show(drawing.head);
  });
  $("next").addEventListener("click", () => nextHit(1));
  $("previous").addEventListener("click", () => nextHit(-1));
  $("search").addEventListener("input", () => search($("search").value));
  onKeys($("search"), { Enter: (event) => nextHit(event.shiftKey ? -1 : 1), ArrowDown: () => current.viewport.focus() });
  $("search").addEventListener("keydown", (event) => {
    if (event.key !== "Escape") event.stopPropagation(); // letters are text here, not commands
  });
  onKeys(document, { Escape: clear, "/": () => $("search").select(), n: () => nextHit(1), N: () => nextHit(-1) });
}

const source = new Column($("source"), "source", [files.map((file) => file.base).join(", ") || "none"], sourceRows, columnActions);
const columns = [source, ...stages.map(stageColumn)];
if (plugins.length) $("plugins").textContent = `plugins: ${plugins.join(", ")}`;
if (failure) showFailure();
showOverview(goToStage);
bindControls();
for (const column of columns) column.filter();
enter(source);
select(errorLine || null);
if (stages.length) drawing.show(stages.at(-1).rows.find(lighting)?.head ?? stages.at(-1).rows[0]);
if (failure) {
  $("stages").scrollLeft = $("stages").scrollWidth;
  $("overview").scrollTop = $("overview").scrollHeight;
}

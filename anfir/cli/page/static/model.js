// The recorded compilation, and what a selection or a search lights in it. `rows.py` describes
// the rows of a stage; the kinds "file", "line" and "gap" are added here.

const { files, infos, stages, plugins, failure } = JSON.parse($("data").textContent);
const [ORIGIN, SITE, LINK, RULE, FILE, LINE, END_LINE] = [0, 1, 2, 3, 4, 5, 6]; // an info's fields
const MAX_UNFOLDED = 4; // a longer run of removed rows starts folded

// Source

for (const [index, file] of files.entries()) {
  const rows = file.lines.map(([number, text, start]) => ({ kind: "line", file: index, number, text, start }));
  file.rows = new Map(rows.map((row) => [row.number, row]));
  file.base = file.name.split(/[\\/]/).pop();
}
const sourceRows = files.flatMap((file) => [{ kind: "file", text: file.base, path: file.name }, ...file.rows.values()]);
const lineAt = (file, number) => files[file]?.rows.get(number);
const errorLine = failure?.place && lineAt(...failure.place);

// The lines of an info's span, without the body of a loop, branch or function that it heads.
function linesOf(info) {
  const start = lineAt(info[FILE], info[LINE])?.start;
  const found = [];
  for (let number = info[LINE]; number <= info[END_LINE]; number++) {
    const line = lineAt(info[FILE], number);
    if (!line || line.start !== start) break;
    found.push(line);
  }
  return found;
}

// Provenance

const infosOf = (row) => [row.info, ...(row.fused ?? []), ...(row.forward ?? [])];
const placeOf = (start) => infos[chain(start).find((k) => infos[k][FILE] >= 0)];

function chain(start) {
  const found = [];
  for (let k = start; k >= 0; k = infos[k][ORIGIN]) found.push(k);
  return found;
}

function descendants(isSeed) {
  const marked = new Uint8Array(infos.length); // origins come before what derives from them
  infos.forEach((info, k) => {
    marked[k] = isSeed(info, k) || marked[info[ORIGIN]] || marked[info[SITE]] ? 1 : 0;
  });
  return marked;
}

// Stages

const inputsOf = (row) => [...(row.uses ?? []), ...(row.after ?? []), ...(row.captures ?? [])];

function link(stage, previous) {
  Object.assign(stage, { previous, byId: new Map() });
  let head;
  for (const row of stage.rows) {
    if (row.kind === "head") head = Object.assign(row, { members: [] });
    else head.members.push(row);
    Object.assign(row, { stage, head });
    if (!previous) delete row.change;
    stage.byId.set(row.id, row);
  }
  const removed = previous?.rows.filter((row) => !stage.byId.has(row.id)) ?? [];
  const nodes = stage.rows.filter((row) => row.kind === "node");
  stage.counts = {
    nodes: nodes.length,
    tokens: nodes.filter((row) => row.token).length,
    new: nodes.filter((row) => row.change === "new").length,
    edited: stage.rows.filter((row) => row.change === "edited").length,
    removed: removed.filter((row) => row.kind === "node").length,
  };
  stage.isQuiet = Boolean(previous) && !removed.length && !stage.rows.some((row) => row.change);
  stage.listing = removed.length ? withRemoved(stage) : stage.rows;
}

// Puts each removed row after the last row before it that stayed in its graph. Graphs that were
// removed whole come last.
function withRemoved(stage) {
  const runs = new Map();
  let anchor;
  for (const old of stage.previous.rows) {
    const kept = stage.byId.get(old.id);
    if (old.kind === "head") anchor = kept ?? stage.rows.at(-1);
    else if (kept?.head.id === old.head.id) anchor = kept;
    if (kept) continue;
    if (!runs.has(anchor)) runs.set(anchor, []);
    runs.get(anchor).push({ ...old, change: "removed", original: old });
  }
  return stage.rows.flatMap((row) => {
    const run = runs.get(row) ?? [];
    const count = run.filter((old) => !old.token).length;
    if (count <= MAX_UNFOLDED) return [row, ...run];
    const gap = { kind: "gap", change: "removed", text: `${count} removed rows`, isOpen: false };
    return [row, gap, ...run.map((old) => Object.assign(old, { gap }))];
  });
}

stages.forEach((stage, k) => link(stage, stages[k - 1]));

// Selection and search

const NOTHING = { row: null, derived: [], origins: new Set(), lines: new Set() };
const view = { selection: NOTHING, query: "", showsTokens: false };

function selectionOfLine(row) {
  const inStatement = (info) => info[FILE] === row.file && lineAt(row.file, info[LINE])?.start === row.start;
  const covers = (info) => inStatement(info) && info[LINE] <= row.number && row.number <= info[END_LINE];
  // A line that no expression covers, such as `y = (`, stands for its whole statement.
  const derived = descendants(infos.some(covers) ? covers : inStatement);
  return { row, derived, origins: new Set(), lines: new Set([row]) };
}

function selectionOfNode(row) {
  const lines = new Set(infosOf(row).map(placeOf).filter(Boolean).flatMap(linesOf));
  if (row.kind === "return") return { ...NOTHING, row, lines };
  const origins = new Set(infosOf(row).flatMap(chain));
  return { row, derived: descendants((_, k) => k === row.info), origins, lines };
}

function lighting(row) {
  const { row: chosen, lines, derived, origins } = view.selection;
  if (!chosen) return "";
  if (row.kind === "line") return lines.has(row) ? (row === chosen ? "derived" : "origin") : "";
  if (row.id !== undefined && row.id === chosen.id) return "derived";
  if ((row.kind !== "node" && row.kind !== "parameter") || row.token) return "";
  if (infosOf(row).some((k) => derived[k])) return "derived";
  return origins.has(row.info) ? "origin" : "";
}

function typeSuffix(row) {
  if (row.result) return `  # ${row.result}, after the effects`;
  return row.type ? `  : ${row.type}` : "";
}

function matches(row) {
  if (!view.query || row.kind === "gap") return false;
  row.searched ??= `${row.text}${typeSuffix(row)}\n${row.rule ?? ""}`.toLowerCase();
  return row.searched.includes(view.query);
}

// What "next hit" visits: the matches of the search, or else the nodes that the selection lights.
function isHit(row) {
  if (row.change === "removed") return false;
  return view.query ? matches(row) : row.kind !== "line" && lighting(row) !== "";
}

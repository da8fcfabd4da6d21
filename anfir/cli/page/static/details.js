// The panes that describe things: the selection, the list of passes, and a failure.

const MAX_LINKS = 40;

function changeCounts({ counts, previous }) {
  if (!previous) return [];
  const signs = Object.entries({ new: "+", edited: "~", removed: "−" });
  return signs.flatMap(([name, sign]) => [element("i", counts[name] ? name : "", sign + counts[name]), " "]);
}

function placeText(info) {
  if (!info) return "an unknown place";
  return `${files[info[FILE]].base}:${info[LINE]}  ${lineAt(info[FILE], info[LINE])?.text.trim() ?? ""}`;
}

function traceText(row) {
  const steps = chain(row.info).map((k) => {
    const info = infos[k];
    if (!info[LINK]) return placeText(placeOf(k));
    const rule = info[RULE] ? `  by ${info[RULE]}` : "";
    return info[LINK] + rule + (info[SITE] >= 0 ? `  inlined at ${placeText(placeOf(info[SITE]))}` : "");
  });
  return steps.join("\n");
}

function links(rows, action) {
  const made = rows.slice(0, MAX_LINKS).map((row) => button("link", () => action(row), row.text.split(/[ (]/)[0]));
  return rows.length > MAX_LINKS ? [...made, `and ${rows.length - MAX_LINKS} more`] : made;
}

function nodeFacts(row, actions) {
  const { stage } = row;
  const rowsOf = (ids) => [...new Set(ids)].map((id) => stage.byId.get(id)).filter(Boolean);
  const places = (list) => [...new Set((list ?? []).map((k) => placeText(placeOf(k))))].join("\n");
  const old = row.change === "edited" && stage.previous.byId.get(row.id);
  const made = stages.find((other) => other.byId.has(row.id));
  const gone = stages.slice(stages.indexOf(stage)).find((other) => !other.byId.has(row.id));
  return [
    ["source", placeText(placeOf(row.info))],
    ["was", old && old.text + typeSuffix(old)],
    ["flags", row.flags],
    ["old flags", old && old.flags !== row.flags && (old.flags ?? "{}")],
    ["rule", row.rule],
    ["life", `made by ${made.name}${gone ? `, removed by ${gone.name}` : ""}`],
    ["inputs", links(rowsOf(inputsOf(row)), actions.follow)],
    ["users", links(stage.rows.filter((other) => inputsOf(other).includes(row.id)), actions.follow)],
    ["graphs", links(rowsOf(row.calls), actions.open)],
    ["named by", links(stage.rows.filter((other) => other.calls?.includes(row.id)), actions.follow)],
    ["trace", traceText(row)],
    ["fused from", places(row.fused)],
    ["forward", places(row.forward)],
    ["primal_attrs", row.primalAttrs],
  ];
}

// For each stage in which it changes, the list of the operators that a line has become.
function lineFacts() {
  const facts = [];
  for (const stage of stages) {
    const counts = new Map();
    for (const row of stage.rows.filter((row) => row.kind === "node" && lighting(row))) {
      const [name] = row.label.split(" ");
      counts.set(name, (counts.get(name) ?? 0) + 1);
    }
    const text = [...counts].map(([name, count]) => (count > 1 ? `${name} ×${count}` : name)).join(", ") || "no nodes";
    if (text !== facts.at(-1)?.[1]) facts.push([stage.name, text]);
  }
  return facts;
}

// `actions` are follow(row) and open(head).
function showDetails(row, actions) {
  const pane = $("details");
  if (pane.contains(document.activeElement)) pane.focus(); // the focused link is about to go
  pane.scrollTop = 0;
  if (!row) return pane.replaceChildren($("help").content.cloneNode(true));
  const facts = row.kind === "line" ? lineFacts() : nodeFacts(row.original ?? row, actions);
  const terms = facts
    .filter(([, value]) => value?.length)
    .flatMap(([name, value]) => [element("dt", "", name), element("dd", "", ...[value].flat())]);
  pane.replaceChildren(element("p", "", element("b", "", row.text.trim()), typeSuffix(row)), element("dl", "", ...terms));
}

// Gives each stage an `entry`, its row of the table, and a `badge` for its number of hits.
function showOverview(goTo) {
  const longest = Math.max(...stages.map((stage) => stage.ms)) || 1;
  for (const stage of stages) {
    const time = element("td", "time", stage.ms.toFixed(1));
    time.style.setProperty("--share", `${(100 * stage.ms) / longest}%`);
    stage.badge = element("span", "hits");
    stage.entry = element(
      "tr",
      stage.isQuiet ? "quiet" : "",
      element("td", "", element("button", "", stage.name)),
      time,
      element("td", "", stage.counts.nodes),
      element("td", "", ...(stage.isQuiet ? [] : changeCounts(stage))),
      element("td", "", stage.badge),
    );
    stage.entry.addEventListener("click", () => goTo(stage));
    $("passes").append(stage.entry);
  }
  $("total").textContent = stages.reduce((sum, stage) => sum + stage.ms, 0).toFixed(1);
  if (!failure?.pass) return;
  const cells = [failure.pass, "", "", "failed", ""].map((text) => element("td", "", text));
  $("passes").append(element("tr", "failed", ...cells));
}

function showFailure() {
  const when = stages.length ? `after the pass ${stages.at(-1).name}` : "before the first pass";
  const title = failure.pass ? `The pass ${failure.pass} failed` : `Compilation failed ${when}`;
  $("failure").append(element("h2", "", title), element("pre", "", failure.text));
  $("failure").hidden = false;
}

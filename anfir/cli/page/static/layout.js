// From a graph's rows to boxes and edge paths. dagre places the boxes in ranks, and keeps a lane
// free in every rank that an edge crosses. An edge runs straight down its lane and bends only
// between ranks, where there are no boxes.

const MAX_DRAWN = 100;
const MAX_FAN_OUT = 12;
const BOX_HEIGHT = 34;
const EDGE_STRENGTH = { value: 2, capture: 1, effect: 0 };

// The edges into each shown row of a graph. While tokens are hidden, an edge from one is replaced
// with edges from the nodes that the token waits for.
function edgesOf(head) {
  const isHidden = (row) => row.token && !view.showsTokens;
  const incoming = new Map();
  for (const row of head.members) {
    const edges = new Map(); // by source, so parallel edges become one with a count
    const add = (from, kind) => {
      const known = edges.get(from);
      if (known?.kind === "value" && kind === "value") known.count++;
      else if (!known || EDGE_STRENGTH[kind] > EDGE_STRENGTH[known.kind]) edges.set(from, { from, to: row, kind, count: 1 });
    };
    // UpdateState(token, node) need not pass on a token that `node` has already waited for.
    const isUpdate = row.token && (row.type === "U" || row.type === "IO");
    const awaited = isUpdate && isHidden(row) ? (row.uses ?? []).flatMap((id) => head.stage.byId.get(id)?.after ?? []) : [];
    for (const [ids, kind] of [[row.uses, isUpdate ? "effect" : "value"], [row.captures, "capture"], [row.after, "effect"]]) {
      for (const id of ids ?? []) {
        const from = head.stage.byId.get(id);
        if (!from || awaited.includes(id)) continue;
        if (!isHidden(from)) add(from, kind === "value" && from.head !== head ? "capture" : kind);
        else for (const edge of incoming.get(from) ?? []) add(edge.from, kind === "value" ? edge.kind : kind);
      }
    }
    incoming.set(row, [...edges.values()]);
  }
  const members = head.members.filter((row) => !isHidden(row));
  const edges = members.flatMap((row) => incoming.get(row));
  const outside = new Set(edges.map((edge) => edge.from).filter((row) => row.head !== head));
  return { rows: [...outside, ...members], edges };
}

// The rows nearest to `centre`, by number of edges and then by distance in the schedule. The search
// does not go on through a value that is used all over the graph, whose users would fill the picture.
function neighbourhood({ rows, edges }, centre) {
  const position = new Map(rows.map((row, k) => [row, k]));
  const distance = (row) => Math.abs(position.get(row) - position.get(centre));
  const neighbours = new Map(rows.map((row) => [row, []]));
  for (const { from, to } of edges) {
    neighbours.get(from).push(to);
    neighbours.get(to).push(from);
  }
  const users = (row) => neighbours.get(row).filter((other) => position.get(other) > position.get(row)).length;
  const found = new Set([centre]);
  for (const row of found) {
    if (row !== centre && users(row) > MAX_FAN_OUT) continue;
    for (const other of neighbours.get(row).sort((a, b) => distance(a) - distance(b))) {
      if (found.size < MAX_DRAWN) found.add(other);
    }
  }
  return {
    rows: rows.filter((row) => found.has(row)),
    edges: edges.filter(({ from, to }) => found.has(from) && found.has(to)),
  };
}

// `widthOf(row)` is the width of a box. The result's boxes have their centres in `x` and `y`.
function layOut({ rows, edges }, widthOf) {
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 16, edgesep: 12, ranksep: 30, marginx: 12, marginy: 12 });
  for (const row of rows) graph.setNode(`n${row.id}`, { width: widthOf(row), height: BOX_HEIGHT });
  for (const { from, to, kind } of edges) graph.setEdge(`n${from.id}`, `n${to.id}`, { weight: kind === "value" ? 2 : 1 });
  dagre.layout(graph);
  const boxes = new Map(rows.map((row) => [row, graph.node(`n${row.id}`)]));
  const ranks = new Set([...boxes.values()].map((box) => box.y));
  const routes = edges.map((edge) => {
    const lanes = graph.edge(`n${edge.from.id}`, `n${edge.to.id}`).points.slice(1, -1).filter((point) => ranks.has(point.y));
    return { ...edge, stops: [boxes.get(edge.from), ...lanes, boxes.get(edge.to)].map(({ x, y }) => ({ x, y })) };
  });
  for (const [row, box] of boxes) {
    spreadPorts(routes.filter((route) => route.from === row), box, 0, 1);
    spreadPorts(routes.filter((route) => route.to === row), box, -1, -2);
  }
  return { boxes, routes, width: graph.graph().width, height: graph.graph().height };
}

// Gives each edge its own point on the side of a box, in the order in which the edges approach.
function spreadPorts(routes, box, own, adjacent) {
  const step = Math.min(22, (box.width - 28) / routes.length);
  routes.sort((a, b) => a.stops.at(adjacent).x - b.stops.at(adjacent).x);
  routes.forEach((route, k) => (route.stops.at(own).x = box.x + step * (k - (routes.length - 1) / 2)));
}

function pathOf({ stops }) {
  const half = BOX_HEIGHT / 2;
  const steps = stops.slice(1).map((to, k) => {
    const from = stops[k];
    const [top, bottom] = [from.y + half, to.y - half - 6]; // the arrowhead needs a straight end
    const middle = (top + bottom) / 2;
    return `${k ? "L" : "M"}${from.x} ${top}C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${bottom}v6`;
  });
  return steps.join("");
}

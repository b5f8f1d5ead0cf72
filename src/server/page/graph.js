// The graph from sources to sinks. Boxes are links, which the browser sizes to their names. Dagre places them,
// and leads the edges around them.

const graph = document.getElementById("graph");
let layout = { shape: null, width: 0, height: 0, edges: [], order: new Map() };

function drawBox(object, chosen, isDimmed) {
  const note = health(object) === "current" && object.rows !== null ? count(object.rows, "row") : stateOf(object);
  const attributes = {
    href: addressOf(object.key),
    "data-key": object.key,
    class: `${health(object)}${isDimmed ? " dimmed" : ""}`,
    "aria-current": object === chosen && "true",
  };
  return html("a", attributes, html("strong", {}, object.name), html("small", {}, `${note} · ${object.kind}`));
}

/** A curve through dagre's points, with an arrow. */
function pathThrough(points) {
  const bends = points.slice(1).map((to, i) => {
    const middle = (points[i].x + to.x) / 2;
    return `C${middle} ${points[i].y} ${middle} ${to.y} ${to.x} ${to.y}`;
  });
  return `M${points[0].x} ${points[0].y} ${bends.join(" ")} m-6 -4 l6 4 l-6 4`;
}

function layOut(objects, shape) {
  const boxes = new Map([...graph.querySelectorAll("a")].map((box) => [box.dataset.key, box]));
  const numbers = new Map(objects.map((object, i) => [object.key, String(i)]));
  const model = new dagre.graphlib.Graph();
  model.setGraph({ rankdir: "LR", nodesep: 12, edgesep: 6, ranksep: 64, marginx: 12, marginy: 12 });
  // A column's boxes are of one width, so that no edge to a narrow one passes behind a wide one.
  const width = Math.max(0, ...[...boxes.values()].map((box) => box.offsetWidth + 1));
  for (const { key } of objects) model.setNode(numbers.get(key), { width, height: boxes.get(key).offsetHeight });
  const links = objects.flatMap(({ key, inputs }) => inputs.map((input) => [input, key]));
  for (const [from, to] of links) model.setEdge(numbers.get(from), numbers.get(to), {});
  if (objects.length > 0) dagre.layout(model);

  const place = (key) => model.node(numbers.get(key));
  for (const [key, box] of boxes) {
    const { x, y, height } = place(key);
    Object.assign(box.style, { left: `${x - width / 2}px`, top: `${y - height / 2}px`, width: `${width}px`, maxWidth: "none" });
  }
  const columns = new Set(objects.map(({ key }) => Math.round(place(key).x)));
  const side = ({ x, y }, sign) => ({ x: x + (sign * width) / 2, y });
  const edges = links.map(([from, to]) => {
    const passed = model.edge(numbers.get(from), numbers.get(to)).points.slice(1, -1).filter(({ x }) => columns.has(Math.round(x)));
    const points = [side(place(from), 1), ...passed.flatMap((point) => [side(point, -1), side(point, 1)]), side(place(to), -1)];
    return { from, to, path: pathThrough(points) };
  });
  const order = new Map(objects.map(({ key }) => [key, place(key).x * 1e7 + place(key).y]));
  return { shape, width: model.graph().width ?? 0, height: model.graph().height ?? 0, edges, order };
}

/** `found` is null without a search. The boxes are in the order in which they stand, for the Tab key. */
function showGraph(objects, chosen, found) {
  const draw = () => {
    const edge = ({ from, to, path }) => svg("path", { d: path, class: [from, to].includes(chosen?.key) && "marked" });
    const inOrder = objects.toSorted((a, b) => (layout.order.get(a.key) ?? 0) - (layout.order.get(b.key) ?? 0));
    patch(graph, [
      svg("svg", { width: layout.width, height: layout.height, "aria-hidden": "true" }, layout.edges.map(edge)),
      inOrder.map((object) => drawBox(object, chosen, found !== null && !found.has(object))),
    ]);
  };
  draw();
  const shape = JSON.stringify(objects.map(({ key, inputs }) => [key, inputs]));
  if (shape === layout.shape) return;
  for (const box of graph.querySelectorAll("a")) Object.assign(box.style, { width: "", maxWidth: "" });
  layout = layOut(objects, shape);
  draw();
}

/** Scrolls the graph, and not the page, unless the chosen box is in sight. */
function revealChosen() {
  const box = graph.querySelector("[aria-current]");
  if (!box) return;
  const canvas = graph.parentElement;
  const [inner, outer] = [box.getBoundingClientRect(), canvas.getBoundingClientRect()];
  if (inner.top >= outer.top && inner.bottom <= outer.bottom && inner.left >= outer.left && inner.right <= outer.right) return;
  canvas.scrollTo(box.offsetLeft - (outer.width - inner.width) / 2, box.offsetTop - (outer.height - inner.height) / 2);
}


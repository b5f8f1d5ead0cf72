// Draws the store from /page/objects and /page/object. Stored text only ever becomes text nodes.

const POLL_MILLISECONDS = 1000;
const NODE = { width: 208, height: 52, gapX: 44, gapY: 14, longestName: 21 };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const clock = (milliseconds) => new Date(milliseconds).toLocaleString("sv");
const duration = (seconds) => (seconds < 1 ? `${Number((seconds * 1000).toPrecision(3))} ms` : `${seconds.toFixed(1)} s`);
const health = (object) => (object.error ? "failing" : object.stale ? "stale" : "current");

function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** A column for each depth. Within one, an object goes near its inputs. */
function layOut(objects) {
  const places = new Map();
  const columns = [];
  for (const object of objects) {
    const depth = Math.max(0, ...object.inputs.map((id) => places.get(id).depth + 1));
    places.set(object.id, { depth });
    (columns[depth] ??= []).push(object);
  }
  const wanted = (object) => object.inputs.reduce((sum, id) => sum + places.get(id).row, 0) / (object.inputs.length || 1);
  for (const column of columns) {
    let free = 0;
    for (const object of column.sort((a, b) => wanted(a) - wanted(b))) {
      const place = places.get(object.id);
      place.row = Math.max(free, Math.floor(wanted(object)));
      place.x = 2 + place.depth * (NODE.width + NODE.gapX);
      place.y = 2 + place.row * (NODE.height + NODE.gapY);
      free = place.row + 1;
    }
  }
  return places;
}

function drawEdge(from, to) {
  const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, to.x, to.y + NODE.height / 2];
  const bend = x2 - NODE.gapX;
  return svg("path", { d: `M${x1} ${y1} H${bend} C${x2 - NODE.gapX / 2} ${y1} ${bend + NODE.gapX / 2} ${y2} ${x2} ${y2} m-6 -4 l6 4 l-6 4` });
}

function drawNode(object, { x, y }, isChosen) {
  const letters = [...object.name];
  const name = letters.length > NODE.longestName ? `${letters.slice(0, NODE.longestName - 1).join("")}…` : object.name;
  const state = health(object);
  const note = state === "current" && object.kind !== "sink" ? count(object.rows, "row") : state;
  return svg("a", { href: `#${object.id}`, class: state, "aria-current": isChosen ? "true" : undefined },
    svg("title", {}, object.name),
    svg("rect", { x, y, width: NODE.width, height: NODE.height, rx: 7 }),
    svg("circle", { cx: x + 15, cy: y + 17, r: 4 }),
    svg("text", { x: x + 26, y: y + 22 }, name),
    svg("text", { x: x + 11, y: y + 41, class: "faint" }, `${object.kind.replace("materialized ", "")} · ${note}`));
}

function drawGraph(objects, chosen) {
  if (objects.length === 0) return "This store has no tables yet.";
  const places = layOut(objects);
  const extent = (axis) => Math.max(...[...places.values()].map((place) => place[axis])) + 2;
  return svg("svg", { width: extent("x") + NODE.width, height: extent("y") + NODE.height },
    objects.map((object) => object.inputs.map((id) => drawEdge(places.get(id), places.get(object.id)))),
    objects.map((object) => drawNode(object, places.get(object.id), object === chosen)));
}

function drawChart(refreshes) {
  const [width, top, bottom, left] = [560, 8, 128, 62];
  const longest = Math.max(1e-4, ...refreshes.map((refresh) => refresh.seconds));
  const step = (width - left) / Math.max(refreshes.length, 20);
  const level = (share) => {
    const y = bottom - share * (bottom - top);
    return [svg("line", { x1: left, x2: width, y1: y, y2: y }),
      svg("text", { x: left - 8, y: y + 4, class: "faint", "text-anchor": "end" }, duration(share * longest))];
  };
  const bar = (refresh, i) => {
    const height = refresh.strategy === "failed" ? bottom - top : Math.max(1, (refresh.seconds / longest) * (bottom - top));
    const words = [clock(refresh.at), refresh.strategy, duration(refresh.seconds), `${count(refresh.rows_in, "row")} in`, refresh.reason];
    return svg("rect", { x: left + i * step, y: bottom - height, width: step * 0.75, height, class: refresh.strategy },
      svg("title", {}, words.filter(Boolean).join(" · ")));
  };
  return svg("svg", { class: "chart", viewBox: `0 0 ${width} 150`, role: "img", "aria-label": "Refresh times" },
    [0, 0.5, 1].map(level), refreshes.map(bar),
    svg("text", { x: left, y: 146, class: "faint" }, `the last ${refreshes.length}, since ${clock(refreshes[0].at)}`));
}

const drawCells = (cells) => cells.map((cell) => html("td", { class: cell === null ? "faint" : undefined }, cell ?? "NULL"));
const drawTable = (names, rows) =>
  html("table", {}, html("thead", {}, html("tr", {}, names.map((name) => html("th", {}, name)))), html("tbody", {}, rows));

function drawChanges({ columns, changes }) {
  const rows = (list, kind, sign) => list.map((cells) => html("tr", { class: kind }, drawCells([sign, ...cells])));
  return drawTable(["", ...columns], changes.map((change) => [
    html("tr", {}, html("th", { colspan: columns.length + 1 },
      `Version ${change.version} · ${clock(change.at)} · ${number(change.inserted)} in, ${number(change.deleted)} out`)),
    rows(change.removed, "removed", "−"), rows(change.added, "added", "+")]));
}

function drawDetails(object, details) {
  const facts = [
    ["Kind", object.kind],
    ["Rows", object.kind !== "sink" && number(object.rows)],
    ["Version", String(object.version)],
    ["Unread changes", object.inputs.length > 0 && number(object.lag_rows)],
    ["Watermark", object.watermark],
    ["State", object.state_bytes > 0 && bytes(object.state_bytes)],
    ["Rejects", object.rejects > 0 && number(object.rejects)],
  ].filter(([, value]) => value);
  const section = (title, isShown, draw, width) => isShown && html("section", { class: width }, html("h3", {}, title), draw());
  return [
    html("section", { class: `wide ${health(object)}` },
      html("h2", {}, object.name, " ", html("small", { class: "health" }, health(object))),
      html("dl", {}, facts.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)))),
      object.error !== "" && html("p", { class: "error" }, object.error)),
    section("Definition", true, () => html("pre", {}, details.definition)),
    section("Refresh times", details.refreshes.length > 0, () => drawChart(details.refreshes)),
    section("Plan", details.plan !== null, () => html("pre", { class: "plan" }, details.plan), "wide"),
    section("Recent changes", details.changes.length > 0, () => drawChanges(details), "wide"),
    section("Latest rejects", details.rejects.length > 0, () =>
      drawTable(["reason", "position", "record"], details.rejects.reverse().map((cells) => html("tr", {}, drawCells(cells.slice(0, 3))))), "wide"),
  ].filter(Boolean);
}

async function load(path) {
  // An address with a password in it cannot be fetched from.
  const address = new URL(path, location.origin + location.pathname);
  const token = new URLSearchParams(location.search).get("token");
  const response = await fetch(address, { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const shown = new Map();
/** Draws a part again only if what it shows has changed, which keeps selections and scrolling. */
async function update(id, subject, draw) {
  const key = JSON.stringify(subject);
  if (shown.get(id) === key) return;
  document.getElementById(id).replaceChildren(...[await draw()].flat());
  shown.set(id, key);
}

async function refresh() {
  const summary = document.getElementById("summary");
  try {
    const { version, objects } = await load("page/objects");
    const chosen = objects.find((object) => `#${object.id}` === location.hash) ??
      objects.find((object) => object.error) ?? objects.find((object) => object.inputs.length > 0) ?? objects[0];
    await update("graph", [objects, chosen?.id], () => drawGraph(objects, chosen));
    await update("details", chosen ?? null, async () => (chosen ? drawDetails(chosen, await load(`page/object?id=${chosen.id}`)) : []));
    const troubles = ["failing", "stale"].map((state) => [objects.filter((object) => health(object) === state).length, state]);
    const words = troubles.filter(([many]) => many > 0).map((pair) => pair.join(" "));
    const text = [`version ${number(version)}`, count(objects.length, "object"), words.join(", ") || "all current"].join(" · ");
    if (summary.textContent !== text) summary.textContent = text;
    summary.className = "";
  } catch (error) {
    summary.textContent = `Cannot reach the store, so this may be out of date: ${error.message}`;
    summary.className = "failing";
  }
}

let turn = Promise.resolve();
const refreshInTurn = () => (turn = turn.then(refresh));
addEventListener("hashchange", refreshInTurn);
for (;;) {
  await refreshInTurn();
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}

// All about one object.

const LONGEST_CELL = 200;

function drawChart(refreshes) {
  const [width, top, bottom, left] = [560, 8, 128, 74];
  const longest = Math.max(1e-4, ...refreshes.map((refresh) => refresh.seconds));
  const step = (width - left) / Math.max(refreshes.length, 20);
  const level = (share) => {
    const y = bottom - share * (bottom - top);
    return [svg("line", { x1: left, x2: width, y1: y, y2: y }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, duration(share * longest))];
  };
  const bar = (refresh, i) => {
    const height = refresh.strategy === "failed" ? bottom - top : Math.max(1, (refresh.seconds / longest) * (bottom - top));
    const words = [clock(refresh.at), refresh.strategy, duration(refresh.seconds), `${count(refresh.rows_in, "row")} in`, refresh.reason];
    return svg("rect", { x: left + i * step, y: bottom - height, width: step * 0.75, height, class: refresh.strategy },
      svg("title", {}, words.filter(Boolean).join(" · ")));
  };
  return [
    svg("svg", { class: "chart", viewBox: `0 0 ${width} 150`, role: "img", "aria-label": "Refresh times" },
      [0, 0.5, 1].map(level), refreshes.map(bar),
      svg("text", { x: left, y: 146 }, `the last ${refreshes.length}, since ${clock(refreshes[0].at)}`)),
    html("ul", { class: "legend" }, [["incremental", "incremental"], ["full", "recomputed, whole or in part"], ["failed", "failed"]]
      .map(([kind, words]) => html("li", { class: kind }, words))),
  ];
}

/** A record that was not JSON is kept as a JSON string. A long one comes cut. */
const unquoted = (record) => (record?.startsWith('"') && record.endsWith('"') ? JSON.parse(record) : record);

function drawCell(value) {
  if (value === null) return html("td", { class: "faint" }, "NULL");
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return html("td", {}, text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL).toWellFormed()}…` : text);
}

const drawTable = (names, bodies) =>
  html("div", { class: "scrolls", tabindex: 0 },
    html("table", {}, html("thead", {}, html("tr", {}, names.map((name) => html("th", {}, name)))), bodies));

function drawChanges(columns, changes) {
  const drawRow = (row) => {
    const weight = Number(JSON.stringify(row._weight));
    const sign = `${weight > 0 ? "+" : "−"}${Math.abs(weight) > 1 ? Math.abs(weight) : ""}`;
    return html("tr", { class: weight > 0 ? "added" : "removed" }, drawCell(sign), columns.map((name) => drawCell(row[name])));
  };
  return drawTable(["", ...columns], changes.map(({ version, at, rows, count: all }) => {
    const size = rows.length < all ? `a sample of ${rows.length} of ${count(all, "row")}` : count(all, "row");
    return html("tbody", { "data-key": version },
      html("tr", {}, html("th", { colspan: columns.length + 1 }, `Version ${version} · ${clock(at)} · ${size}`)), rows.map(drawRow));
  }));
}

function drawFacts(object, objects) {
  const facts = [
    ["Kind", object.kind],
    ["Rows", object.rows !== null && number(object.rows)],
    ["Version", String(object.version)],
    ["Refreshed", object.refreshed_at > 0 && clock(object.refreshed_at)],
    ["Unread changes", object.lag_rows > 0 && number(object.lag_rows)],
    ["Watermark", object.watermark],
    ["State", object.state_bytes > 0 && bytes(object.state_bytes)],
  ];
  const neighbours = [
    ["Reads", objects.filter((other) => object.inputs.includes(other.key))],
    ["Read by", objects.filter((other) => other.inputs.includes(object.key))],
  ];
  const fact = (name, value, kind) => html("div", { "data-key": name, class: kind }, html("dt", {}, name), html("dd", {}, value));
  return html("dl", {},
    facts.filter(([, value]) => value).map(([name, value]) => fact(name, value)),
    neighbours.filter(([, others]) => others.length > 0).map(([name, others]) => fact(name, others.map(linkTo), "whole")));
}

/** `known` has what has been loaded so far: its `definition`, its `activity` and its `changes`. */
function drawDetails(object, objects, known) {
  const { definition, activity, changes } = known;
  const section = (title, isShown, draw) =>
    Boolean(isShown) && html("section", { "data-key": `${object.key} ${title}` }, html("h3", {}, title), draw());
  const drawReject = ({ at, reason, position, record }) => html("tr", {}, [clock(at), reason, position, unquoted(record)].map(drawCell));
  return [
    html("section", { class: health(object), "data-key": object.key },
      html("h2", {}, object.name, " ", html("small", { class: "health" }, stateOf(object))),
      drawFacts(object, objects),
      object.error !== "" && html("p", { class: "error" }, object.error)),
    section("Latest rejects", activity?.rejects.length, () =>
      drawTable(["time", "reason", "position", "record"], html("tbody", {}, activity.rejects.map(drawReject)))),
    section("Definition", definition, () => html("pre", {}, definition.definition)),
    section("Plan", definition?.plan, () => html("pre", { class: "plan scrolls", tabindex: 0 }, definition.plan)),
    section("Refresh times", activity?.refreshes.length, () => drawChart(activity.refreshes)),
    section("Recent changes", definition && changes.length, () => drawChanges(definition.columns, changes)),
  ];
}


// Keeps the page equal to the store. One stream of events gives the objects, and a subscription the changes of
// the chosen one.

const LONGEST_SILENCE_MS = 6000;
const CHANGES_SHOWN = 5;
const ROWS_OF_A_CHANGE_SHOWN = 8;
const NAMED_IN_THE_HEADER = 3;

const [search, details, warning] = ["search", "details", "warning"].map((id) => document.getElementById(id));
let overview = null;
/** Of the chosen object, as it is defined now. */
let known = { changes: [] };
let objectEvents = null;
let heardAt = Date.now();
let isDrawDue = false;

function address(path, parameters = {}) {
  // An address with a password in it cannot be fetched from.
  const url = new URL(path, location.origin + location.pathname);
  const token = new URLSearchParams(location.search).get("token");
  url.search = new URLSearchParams(token ? { ...parameters, token } : parameters);
  return url;
}

async function load(path, key) {
  const response = await fetch(address(path, { key }), { signal: AbortSignal.timeout(60_000) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function wantedKey() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

const chosenObject = () => overview?.objects.find((object) => object.key === wantedKey());

/** Numbers keep their digits, where the browser allows that. */
const parseExactly = (text) =>
  JSON.parse(text, (key, value, context) => (typeof value === "number" && JSON.rawJSON && key !== "version" && key !== "count" ? JSON.rawJSON(context.source) : value));

function subscribe(subject, key) {
  const { since, versions } = subject.activity;
  subject.events = new EventSource(address("subscribe", { table: key, since, sample: ROWS_OF_A_CHANGE_SHOWN }));
  subject.events.onmessage = (event) => {
    const change = parseExactly(event.data);
    change.at = versions.find(({ version }) => version === change.version)?.at ?? Date.now();
    subject.changes = [change, ...subject.changes].slice(0, CHANGES_SHOWN);
    drawSoon();
  };
  // The next change of the object subscribes again.
  subject.events.addEventListener("refused", () => subject.events.close());
}

/** Loads what the overview shows to have changed about the chosen object, one request at a time. */
async function followChosen() {
  const object = chosenObject();
  const identity = object && !document.hidden ? `${object.id} ${object.defined}` : null;
  if (known.identity !== identity) {
    known.events?.close();
    known = { identity, changes: [] };
  }
  const subject = known;
  const state = JSON.stringify(object);
  if (!identity || subject.isLoading || subject.state === state) return;
  subject.isLoading = true;
  try {
    subject.definition ??= await load("page/definition", object.key);
    subject.activity = await load("page/activity", object.key);
    subject.state = state;
    const hasStopped = !subject.events || subject.events.readyState === EventSource.CLOSED;
    if (subject === known && object.rows !== null && hasStopped) {
      subject.changes = [];
      subscribe(subject, object.key);
    }
  } catch {
    // It has gone, or the server has. The overview will tell which.
    return;
  } finally {
    subject.isLoading = false;
  }
  drawSoon();
  followChosen();
}

function drawHeader({ store, version, objects }) {
  document.title = `${store} · Deltaic`;
  patch(document.querySelector("h1"), [store]);
  patch(document.getElementById("summary"), [`version ${number(version)}`, " · ", count(objects.length, "object")]);
  const groups = [
    ["failing", "failing", objects.filter((object) => object.error)],
    ["troubled", "with rejects or other odd rows", objects.filter((object) => troubles(object).length > 0)],
    ["stale", "stale", objects.filter((object) => object.stale && !object.error)],
  ].filter(([, , members]) => members.length > 0);
  const drawGroup = ([kind, words, members]) => {
    // Under a live writer the stale ones change too often to be read, or to be clicked.
    const named = kind === "stale" ? [] : members.slice(0, NAMED_IN_THE_HEADER);
    return html("span", { class: kind, "data-key": kind }, `${members.length} ${words}`,
      named.map((object, i) => [i > 0 ? ", " : ": ", linkTo(object)]), named.length > 0 && members.length > named.length && " and more");
  };
  patch(document.getElementById("troubles"), groups.length > 0 ? groups.map(drawGroup) : html("span", { class: "current" }, "all current"));
}

/** Null without a search. */
function foundObjects() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (object) => words.every((word) => `${object.name} ${object.kind} ${stateOf(object)}`.toLowerCase().includes(word));
  return words.length > 0 && overview ? overview.objects.filter(matches).sort((a, b) => a.name.length - b.name.length) : null;
}

function draw() {
  isDrawDue = false;
  if (!overview) return;
  const [chosen, found] = [chosenObject(), foundObjects()];
  drawHeader(overview);
  showGraph(overview.objects, chosen, found && new Set(found));
  const drawMatch = (object) =>
    html("li", { "data-key": object.key, class: health(object) }, linkTo(object), " ", html("small", { class: "health" }, stateOf(object)));
  patch(document.getElementById("found"), found?.length === 0 ? html("li", {}, "Nothing matches.") : (found ?? []).map(drawMatch));

  // Changes that scroll by would take the selection with them.
  const isReading = !getSelection().isCollapsed && details.querySelector("section:last-child")?.contains(getSelection().anchorNode);
  if (!isReading) known.shown = known.changes;
  const absence = location.hash.length > 1 ? `${wantedKey()} was not found in this store.` : "This store has no tables yet.";
  patch(details, chosen ? drawDetails(chosen, overview.objects, { ...known, changes: known.shown ?? [] }) : html("section", {}, absence));
}

function drawSoon() {
  if (!isDrawDue) setTimeout(draw, 100);
  isDrawDue = true;
}

function takeOverview(event) {
  const isFirst = !chosenObject();
  overview = JSON.parse(event.data);
  const { objects } = overview;
  const first = objects.find((object) => object.error) ?? objects.find((object) => object.inputs.length > 0) ?? objects[0];
  if (!location.hash && first) history.replaceState(null, "", addressOf(first.key));
  followChosen();
  draw();
  if (isFirst) revealChosen();
}

/** A hidden page lets go of its streams, as a browser opens only six connections to a server. */
function listen() {
  objectEvents?.close();
  followChosen();
  if (document.hidden) return;
  objectEvents = new EventSource(address("page/objects"));
  objectEvents.onmessage = takeOverview;
  objectEvents.addEventListener("alive", () => {
    heardAt = Date.now();
    warning.hidden = true;
    followChosen();
  });
}

function watchForSilence() {
  if (document.hidden || Date.now() - heardAt < LONGEST_SILENCE_MS) return;
  patch(warning, [`The server has not answered since ${clock(heardAt)}, so this page may be out of date.`]);
  warning.hidden = false;
  if (objectEvents.readyState === EventSource.CLOSED) listen();
}

addEventListener("hashchange", () => {
  const wasInDetails = details.contains(document.activeElement);
  followChosen();
  draw();
  revealChosen();
  details.scrollTop = 0;
  if (wasInDetails) details.focus({ preventScroll: true });
  if (details.offsetTop > graph.parentElement.offsetTop) details.scrollIntoView();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || document.activeElement === search) return;
  event.preventDefault();
  search.select();
  search.focus();
});
search.addEventListener("input", draw);
search.form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [first] = foundObjects() ?? [];
  if (!first) return;
  location.hash = addressOf(first.key);
  details.focus({ preventScroll: true });
});
document.addEventListener("visibilitychange", () => {
  heardAt = Date.now();
  listen();
});
document.addEventListener("selectionchange", drawSoon);
setInterval(watchForSilence, 1000);
listen();

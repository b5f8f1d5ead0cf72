// Making nodes, and changing the page to match them. Stored text only ever becomes text nodes.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Gives `parent` these children, and touches only what differs. So selections, scrolling, focus and clicks
 * survive. Nodes are matched by `data-key`, and otherwise by their order. */
function patch(parent, children) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const old = new Map();
  for (const node of parent.childNodes) {
    old.has(identity(node)) ? old.get(identity(node)).push(node) : old.set(identity(node), [node]);
  }
  const pairs = [...html("div", {}, children).childNodes].map((fresh) => [fresh, old.get(identity(fresh))?.shift()]);
  for (const node of [...old.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const [fresh, kept] of pairs) {
    if (kept) patchNode(kept, fresh);
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? fresh, next);
  }
}

function patchNode(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType === Node.TEXT_NODE) return void (node.data = fresh.data);
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "style") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patch(node, [...fresh.childNodes]);
}

const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const clock = (milliseconds) => new Date(milliseconds).toLocaleString("sv");
const duration = (seconds) => (seconds < 1 ? `${Number((seconds * 1000).toPrecision(3))} ms` : `${seconds.toFixed(1)} s`);

function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** What is wrong with an object that does not fail. */
const troubles = (object) =>
  [
    object.rejects > 0 && count(object.rejects, "reject"),
    object.violations > 0 && count(object.violations, "violation"),
    object.rows_ahead > 0 && `${number(object.rows_ahead)} ahead of the clock`,
  ].filter(Boolean);
const health = (object) =>
  object.error ? "failing" : troubles(object).length > 0 ? "troubled" : object.stale ? "stale" : "current";
const stateOf = (object) =>
  [object.error && "failing", ...troubles(object), !object.error && object.stale && "stale"].filter(Boolean).join(", ") || "current";

const addressOf = (key) => `#${encodeURIComponent(key)}`;
const linkTo = (object) => html("a", { href: addressOf(object.key), "data-key": object.key }, object.name);


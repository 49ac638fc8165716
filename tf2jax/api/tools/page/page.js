// Draws the graph in #data; render.py puts the import of dagre's `layout` before this.
// Names come from other people's files, so they reach the page only through textContent.

const REGION_COLOURS = ["#b7d7f7", "#b9e6c3", "#d6c8f5", "#a9e5e3", "#e1eba6", "#f3c9e6"];
const KINDS = {
  input: { label: "Input", colour: "#ffffff" },
  output: { label: "Output", colour: "#ffffff" },
  host: { label: "On the host", colour: "#ffd591" },
  unsupported: { label: "Unsupported", colour: "#ff9a94" },
  folded: { label: "Folded or fused away", colour: "#e4e7ec" },
};
const SHOWN_AT_FIRST = 24;
const MOST_LISTED = 30;
const MOST_LETTERS = 34;
const BOX_HEIGHT = 38;
const READABLE_ZOOM = 0.7;
const MARGIN = 24;

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const ruler = document.createElement("canvas").getContext("2d");
const camera = { x: 0, y: 0, zoom: 1 };
let nodes, root, selected, boxes, size;

function add(parent, tag, text, attributes = {}) {
  const child = document.createElementNS(parent.namespaceURI, tag);
  if (text) child.textContent = text;
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  return parent.appendChild(child);
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const clip = (text) => (text.length > MOST_LETTERS ? `…${text.slice(1 - MOST_LETTERS)}` : text);
const isEnd = (node) => node.kind === "input" || node.kind === "output";

function placeOf(node) {
  if (node.kind !== "compiled") return KINDS[node.kind];
  const colour = REGION_COLOURS[(node.region - 1) % REGION_COLOURS.length];
  return { label: `XLA region ${node.region}`, colour };
}

/** How many of the nodes run in each place. */
function tally(members) {
  const places = new Map();
  for (const { label, colour } of members.map(placeOf)) {
    if (!places.has(label)) places.set(label, { label, colour, number: 0 });
    places.get(label).number += 1;
  }
  return [...places.values()].sort((a, b) => rank(a) - rank(b));
}
const rank = ({ label }) => Object.values(KINDS).findIndex((kind) => kind.label === label);

/** The tree of name scopes. A scope with only one thing in it gives way to that thing. */
function buildScopes() {
  const newScope = (name, label) => ({ name, label, scopes: new Map(), own: [], members: [] });
  const top = newScope("", "");
  for (const node of nodes.values()) {
    const parts = isEnd(node) ? [node.name] : node.name.split("/");
    node.label = parts.pop();
    let scope = top;
    for (const part of parts) {
      if (!scope.scopes.has(part)) scope.scopes.set(part, newScope(`${scope.name}${part}/`, part));
      scope = scope.scopes.get(part);
      scope.members.push(node);
    }
    scope.own.push(node);
  }
  const settle = (scope) => {
    scope.children = [...scope.own, ...[...scope.scopes.values()].map(settle)];
    for (const child of scope.children) child.parent = scope;
    if (scope === top || scope.children.length > 1) return scope;
    const [only] = scope.children;
    only.label = `${scope.label}/${only.label}`;
    return only;
  };
  top.isOpen = true;
  return settle(top);
}

const shownIn = (scope) =>
  scope.children.flatMap((child) => (child.isOpen ? [child, ...shownIn(child)] : [child]));

function openLargestScopes() {
  for (;;) {
    const shown = shownIn(root).filter((item) => !item.isOpen);
    const folded = shown.filter((item) => item.children);
    const [largest] = folded.sort((a, b) => b.members.length - a.members.length);
    if (!largest) return;
    const isNearlyAll = largest.members.length > 0.8 * nodes.size && largest.children.length < 500;
    if (!isNearlyAll && shown.length + largest.children.length > SHOWN_AT_FIRST) return;
    largest.isOpen = true;
  }
}

/** The node itself, or the outermost folded scope that hides it. */
function standIn(node) {
  let shown = node;
  for (let scope = node.parent; scope; scope = scope.parent) if (!scope.isOpen) shown = scope;
  return shown;
}

function captions(item) {
  if (item.children) return [clip(item.label), count(item.members.length, "node")];
  if (isEnd(item)) return [clip(item.name), `${item.kind} ${item.outputs[0] ?? ""}`];
  return [clip(item.op), clip(item.label)];
}

function arrange() {
  const width = (text, pixels) => {
    ruler.font = `${pixels}px system-ui, sans-serif`;
    return ruler.measureText(text).width + 22;
  };
  boxes = new Map(shownIn(root).map((item, index) => [item, { v: `n${index}` }]));
  for (const [item, box] of boxes) {
    const [major, minor] = captions(item);
    box.width = item.isOpen ? 0 : Math.max(width(major, 12), width(minor, 10), 70);
    box.height = item.isOpen ? 0 : BOX_HEIGHT + (item.children ? 8 : 0);
    box.parent = boxes.get(item.parent)?.v;
  }
  const edges = new Map();
  for (const node of nodes.values()) {
    const w = boxes.get(standIn(node)).v;
    for (const source of node.sources) {
      const v = boxes.get(standIn(nodes.get(source))).v;
      const shape = { minlen: 1, weight: 1, width: 0, height: 0, labeloffset: 10, labelpos: "r" };
      if (v !== w) edges.set(`${v} ${w}`, { v, w, ...shape });
    }
  }
  const lines = [...edges.values()];
  const options = { nodesep: 22, ranksep: 34, ...(boxes.size > 1500 && { ranker: "longest-path" }) };
  layout([...boxes.values()], lines, options, {});
  size = { width: 1, height: 1 };
  for (const box of boxes.values()) {
    size.width = Math.max(size.width, box.x + box.width / 2);
    size.height = Math.max(size.height, box.y + box.height / 2);
  }
  return lines;
}

function curve(points) {
  const at = ({ x, y }) => `${x} ${y}`;
  const bends = points.slice(1, -1).map((point, index) => {
    const next = points[index + 2];
    return `Q${at(point)} ${at({ x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 })}`;
  });
  return `M${at(points[0])}${bends.join("")}L${at(points.at(-1))}`;
}

function drawItem(item, { x, y, width, height }, layer) {
  const kind = item.isOpen ? "open" : item.children ? "folded" : "node";
  const transform = `translate(${x - width / 2} ${y - height / 2})`;
  const group = add(layer, "g", "", { class: kind, transform, tabindex: 0, role: "button" });
  item.element = group;
  group.classList.toggle("selected", item === selected);
  add(group, "title", item.name);
  const rx = item.children || !isEnd(item) ? 5 : height / 2;
  const box = add(group, "rect", "", { class: "box", width, height, rx });
  const [major, minor] = captions(item);
  const activate = () => (item.children ? toggle(item) : select(item));
  group.onkeydown = (event) => event.key === "Enter" && activate();
  if (item.isOpen) {
    add(group, "text", `▾ ${major}`, { x: 6, y: 12 }).onclick = activate;
    return;
  }
  group.onclick = activate;
  add(group, "text", major, { x: width / 2, y: 16 });
  add(group, "text", minor, { x: width / 2, y: 30, class: "minor" });
  if (!item.children) return box.setAttribute("fill", placeOf(item).colour);
  // Even one unsupported node among thousands must show in its scope's stripe.
  const places = tally(item.members);
  const shares = places.map(({ number }) => Math.max(number / item.members.length, 0.08));
  const scale = (width - 8) / shares.reduce((sum, share) => sum + share);
  let left = 4;
  places.forEach(({ colour }, index) => {
    const part = shares[index] * scale;
    add(group, "rect", "", { x: left, y: height - 11, width: part, height: 7, fill: colour });
    left += part;
  });
}

function draw() {
  const lines = arrange();
  $("scene").replaceChildren();
  const [back, middle, front] = [0, 1, 2].map(() => add($("scene"), "g"));
  for (const { points } of lines) add(middle, "path", "", { class: "edge", d: curve(points) });
  for (const [item, box] of boxes) drawItem(item, box, item.isOpen ? back : front);
}

function move(change) {
  Object.assign(camera, change);
  $("scene").setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${camera.zoom})`);
}

function fit(leastZoom) {
  const { width, height } = $("canvas").getBoundingClientRect();
  const whole = Math.min((width - 2 * MARGIN) / size.width, (height - 2 * MARGIN) / size.height);
  const zoom = Math.min(1.2, Math.max(whole, leastZoom));
  const start = [...boxes].find(([item]) => item.kind === "input")?.[1];
  const middle = start && size.width * zoom > width ? start.x : size.width / 2;
  move({ zoom, x: width / 2 - middle * zoom, y: Math.max(MARGIN, (height - size.height * zoom) / 2) });
}

/** Opens or folds a scope, whose top stays where it is on the screen. */
function toggle(scope) {
  const before = boxes.get(scope);
  scope.isOpen = !scope.isOpen;
  draw();
  const after = boxes.get(scope);
  const drop = before.y - before.height / 2 - (after.y - after.height / 2);
  move({ x: camera.x + (before.x - after.x) * camera.zoom, y: camera.y + drop * camera.zoom });
  select(scope);
  scope.element.focus({ preventScroll: true });
}

function reveal(node) {
  for (let scope = node.parent; scope; scope = scope.parent) scope.isOpen = true;
  draw();
  const { width, height } = $("canvas").getBoundingClientRect();
  const { x, y } = boxes.get(node);
  move({ zoom: 1, x: width / 2 - x, y: height / 2 - y });
  select(node);
}

/** Lists strings as text, and nodes as links. */
function list(parent, items) {
  for (const item of items.slice(0, MOST_LISTED)) {
    if (typeof item === "string") add(parent, "li", item);
    else add(add(parent, "li"), "button", item.name).onclick = () => reveal(item);
  }
  if (items.length > MOST_LISTED) add(parent, "li", `and ${items.length - MOST_LISTED} more`);
}

function select(item) {
  selected?.element.classList.remove("selected");
  selected = item;
  item.element.classList.add("selected");
  const panel = $("details");
  panel.replaceChildren();
  add(panel, "h2", item.name);
  const section = (title, items) => {
    if (!items.length) return;
    add(panel, "h3", title);
    list(add(panel, "ul"), items);
  };
  const members = item.members ?? [item];
  const parameters = members.reduce((sum, node) => sum + node.parameters, 0);
  if (!item.children) add(panel, "div", isEnd(item) ? item.kind : `${item.op}: ${placeOf(item).label}`);
  if (parameters) add(panel, "div", count(parameters, "parameter"));
  if (item.children) {
    section("Nodes", tally(members).map(({ label, number }) => `${label}: ${number}`));
    section("Unsupported", members.filter((node) => node.problem));
    return;
  }
  section("Problem", item.problem ? [item.problem] : []);
  section("Gives", item.outputs);
  section("Reads", [...item.sources.map((key) => nodes.get(key)), ...item.constants]);
  section("Read by", [...nodes.values()].filter((node) => node.sources.includes(item.key)));
  section("Attributes", Object.entries(item.attrs).map(([name, value]) => `${name} = ${value}`));
}

function search() {
  const wanted = $("search").value.toLowerCase();
  const matches = (node) => `${node.name} ${node.op} ${node.kind}`.toLowerCase().includes(wanted);
  const found = wanted ? [...nodes.values()].filter(matches) : [];
  $("matches").replaceChildren();
  list($("matches"), wanted && !found.length ? ["No node matches."] : found);
  return found;
}

function showView(view) {
  nodes = new Map(view.nodes.map((node) => [node.key, { ...node }]));
  root = buildScopes();
  openLargestScopes();
  $("legend").replaceChildren();
  for (const { label, colour, number } of tally(view.nodes.filter((node) => !isEnd(node)))) {
    const entry = add($("legend"), "li");
    add(entry, "span").style.background = colour;
    entry.append(`${label}: ${count(number, "node")}`);
  }
  if (selected) $("details").replaceChildren();
  search();
  draw();
  fit(READABLE_ZOOM);
}

$("canvas").onpointermove = (event) => {
  if (!event.buttons || !(event.movementX || event.movementY)) return;
  camera.dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  // Once captured, the pointer's release is no click on the node that the drag began on.
  if (camera.dragged > 4) $("canvas").setPointerCapture(event.pointerId);
  move({ x: camera.x + event.movementX, y: camera.y + event.movementY });
};
$("canvas").onpointerdown = () => (camera.dragged = 0);
$("canvas").onwheel = (event) => {
  event.preventDefault();
  if (!event.ctrlKey && !event.metaKey) {
    return move({ x: camera.x - event.deltaX, y: camera.y - event.deltaY });
  }
  const { left, top } = $("canvas").getBoundingClientRect();
  const [x, y] = [event.clientX - left, event.clientY - top];
  const zoom = Math.min(4, Math.max(0.01, camera.zoom * Math.exp(-event.deltaY / 300)));
  const ratio = zoom / camera.zoom;
  move({ zoom, x: x - (x - camera.x) * ratio, y: y - (y - camera.y) * ratio });
};
$("fit").onclick = () => fit(0);
$("fold").onclick = () => {
  const fold = (item) => {
    item.isOpen = false;
    item.children?.forEach(fold);
  };
  root.children.forEach(fold);
  draw();
  fit(READABLE_ZOOM);
};
$("search").oninput = search;
$("search").onkeydown = (event) => {
  const [first] = event.key === "Enter" ? search() : [];
  if (first) reveal(first);
};
$("view").onchange = () => showView(data.views[$("view").selectedIndex]);

document.title = $("title").textContent = data.title;
for (const { name } of data.views) add($("view"), "option", name);
$("view").hidden = data.views[0].name === null;
showView(data.views[0]);

// Turns the laid-out graph into SVG.

const ruler = document.createElement("canvas").getContext("2d");
const family = getComputedStyle(document.body).fontFamily;
const [LABEL_FONT, SMALL_FONT] = [`600 13px ${family}`, `11px ${family}`];

function widthOf(text, font) {
  ruler.font = font;
  return ruler.measureText(text).width;
}

function fitted(text, font, width) {
  let kept = text.slice(0, 80);
  if (kept === text && widthOf(text, font) <= width) return text;
  while (kept && widthOf(`${kept}…`, font) > width) kept = kept.slice(0, -1);
  return `${kept}…`;
}

function costText(node) {
  const work = workInside(node);
  if (!node.inner?.length) return fateOf(node) ?? (work ? amount(work, "flops") + (work.perPass ? "/pass" : "") : "");
  if (!work) return "";
  return `${amount(work, "flops")} FLOPs${work.perPass ? " in one pass" : work.conditional ? " if it runs" : ""}`;
}

function subtitle(node) {
  if (node.inner?.length) return plural(node.inner.filter((each) => nodes[each].type).length, "operator");
  const value = node.value ?? node.outputs.find((each) => each.name === node.name);
  return value?.shape ? shapeText(value.shape) : (value?.noun ?? "");
}

function contentsOf(node, width) {
  if (node.kind === "outer") return [svg("text", { x: width / 2, y: 16 }, fitted(node.name, SMALL_FONT, width - 20))];
  const cost = node.kind === "operator" ? costText(node) : node.kind;
  const room = width - 28;
  return [
    svg("rect", { class: "stripe", x: 6, y: 9, width: 3, height: 28, rx: 1.5 }),
    svg("text", { class: "label", x: 16, y: 20 }, fitted(node.label, LABEL_FONT, room - widthOf(cost, SMALL_FONT) - 6)),
    svg("text", { class: "cost", x: width - 10, y: 20 }, cost),
    svg("text", { x: 16, y: 36 }, fitted(subtitle(node), SMALL_FONT, room)),
  ];
}

function drawNode(node, number) {
  const [x, y, width, height] = node.box;
  const classes = `node ${node.tone}${fateOf(node) ? " idle" : ""}`;
  node.element = svg(
    "g",
    { class: classes, transform: `translate(${x} ${y})`, "data-node": number },
    svg("title", {}, node.name),
    svg("rect", { class: "body", width, height, rx: node.kind === "outer" ? 12 : 8 }),
    ...contentsOf(node, width),
  );
  node.mark = svg("rect", { class: node.tone, x, y, width, height });
  byId(node.inner?.length ? "blocks" : "nodes").append(node.element);
  byId("map-nodes").append(node.mark);
}

function pathThrough(points) {
  const steps = points.slice(1).map(([x, y], at) => {
    const [fromX, fromY] = points[at];
    const middle = (fromY + y) / 2;
    return x === fromX ? `V${y}` : `C${fromX} ${middle} ${x} ${middle - 4} ${x} ${y - 4}V${y}`;
  });
  return `M${points[0].join(" ")}${steps.join("")}`;
}

function drawEdge(edge) {
  const d = pathThrough(edge.points);
  edge.element = svg("path", { d, class: edge.stray ? "stray" : "" });
  byId("edges").append(edge.element);
  if (!edge.stray && fusedWith(edge.source).includes(edge.target)) byId("bands").append(svg("path", { d }));
}

function drawGraph() {
  nodes.forEach(drawNode);
  model.edges.forEach(drawEdge);
}

function highlight(className, elements) {
  for (const each of document.querySelectorAll(`.canvas .${className}`)) each.classList.remove(className);
  for (const each of elements) each.classList.add(className);
}

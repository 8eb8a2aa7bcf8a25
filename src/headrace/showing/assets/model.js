// The model's data, and what follows from it for each node.

const model = JSON.parse(byId("data").textContent);
const nodes = model.nodes;

function toneOf(node) {
  if (node.kind !== "operator") return node.kind === "outer" ? "outer" : "port";
  if (node.inner.length) return "control";
  if (node.count?.multiplyAdds) return "product";
  if (node.weights.length) return "weighted";
  return node.count ? "arithmetic" : "plain";
}

for (const node of nodes) {
  const operands = node.kind === "operator" ? [...node.outputs, ...node.weights] : [];
  node.tone = toneOf(node);
  node.label = node.type ?? node.name;
  node.words = [node.label, ...operands.map((each) => each.name)].join("\n").toLowerCase();
  node.groups = [];
  node.edges = [];
  node.foldedIn = [];
}
for (const node of nodes) nodes[node.foldedInto]?.foldedIn.push(node);
for (const group of model.groups ?? []) {
  group.members = group.nodes.map((number) => nodes[number]);
  for (const node of group.members) node.groups.push(group);
}
for (const edge of model.edges) {
  [edge.source, edge.target] = [nodes[edge.from], nodes[edge.to]];
  edge.source.edges.push(edge);
  edge.target.edges.push(edge);
}

// What the compiler made of an operator, if that is not a part of some kernel as it stands.
function fateOf(node) {
  if (!model.groups || node.kind !== "operator" || node.inner.length) return null;
  if (node.foldedInto !== null) return "folded";
  if (node.groups.length) return null;
  return node.once ? "once" : "no kernel";
}

function fusedWith(node) {
  const members = new Set(node.groups.flatMap((group) => group.members));
  for (const each of [node, nodes[node.foldedInto], ...members]) each?.foldedIn.forEach((other) => members.add(other));
  if (nodes[node.foldedInto]) members.add(nodes[node.foldedInto]);
  return members.size > 1 ? [...members] : [];
}

function workInside(node) {
  const counts = [node.count, ...(node.inner ?? []).map((number) => workInside(nodes[number]))].filter(Boolean);
  if (!counts.length) return null;
  const sum = (key) => [key, counts.reduce((total, count) => total + count[key], 0)];
  const any = (key) => [key, counts.some((count) => count[key])];
  return Object.fromEntries([...["flops", "multiplyAdds"].map(sum), ...["partial", "perPass", "conditional"].map(any)]);
}

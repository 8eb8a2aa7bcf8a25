// The panel that describes the selected node.

const MOST_GROUPS = 4;

const section = (title, parts) => (parts.length ? [html("h3", "", title), ...parts] : []);
const sentence = (...parts) => html("p", "", ...parts);

function definitions(pairs) {
  const items = pairs.flatMap(([name, value]) => [html("dt", "", name), html("dd", "", value)]);
  return items.length ? [html("dl", "", ...items)] : [];
}

function operand(each, source, visit) {
  const name = html("code", "", each.name);
  const remarks = [
    each.counted && `counted as [${each.counted.join(", ")}]`,
    each.range && `${plural(each.size, "value")}, from ${each.range[0]} to ${each.range[1]}`,
    each.isFirst === false && "shared, and counted for an earlier operator",
  ];
  return html(
    "div",
    "operand",
    html("span", "slot", each.slot ?? ""),
    source ? link(name, () => visit(source)) : name,
    html("div", "", typeText(each)),
    ...remarks.filter(Boolean).map((remark) => html("div", "muted", remark)),
  );
}

function costOf(node) {
  const work = workInside(node);
  const parameters = node.weights.reduce((sum, each) => sum + each.size, 0);
  const pairs = [
    parameters && ["Parameters", exact(parameters)],
    work?.multiplyAdds && ["Multiply-adds", amount(work, "multiplyAdds", exact)],
    work && ["FLOPs", amount(work, "flops", exact)],
  ];
  const remarks = [
    work?.perPass && "For one pass of the loop.",
    work?.conditional && "Only if its branch is taken.",
    work?.partial && "Leaves out work of which the data decide the amount.",
  ];
  return [...definitions(pairs.filter(Boolean)), ...remarks.filter(Boolean).map((text) => html("p", "muted", text))];
}

function compiledAs(node, visit) {
  if (!model.groups || node.inner.length) return [];
  const to = (other) => link(other.label, () => visit(other));
  const chips = (members) => html("div", "chips", ...members.map(to));
  const parts = [];
  const product = nodes[node.foldedInto];
  if (product) parts.push(sentence("Its scale is folded into the weights of ", to(product), "."));
  if (node.foldedIn.length) parts.push(sentence("Folded into its weights:"), chips(node.foldedIn));
  for (const { members, kernels } of node.groups.slice(0, MOST_GROUPS)) {
    const count = kernels === 1 ? "one kernel" : `${kernels} kernels`;
    if (members.length === 1) parts.push(sentence(`Has ${count} to itself.`));
    else parts.push(sentence(`${product ? "What is left shares" : "Shares"} ${count}:`), chips(members));
  }
  if (node.groups.length > MOST_GROUPS) parts.push(sentence(`And ${node.groups.length - MOST_GROUPS} more.`));
  if (node.once) {
    const what = node.groups.length ? "Its work on the weights alone is" : "It is";
    parts.push(html("p", "muted", `${what} computed once, and kept from call to call.`));
  }
  if (parts.length) return parts;
  return [sentence("No kernel: it is a view or a constant, is simplified away, is not needed, or runs in Python.")];
}

function readersOf(node, visit) {
  const readers = node.edges.filter((edge) => edge.source === node).map((edge) => edge.target);
  return readers.map((reader) => html("div", "", link(reader.label, () => visit(reader))));
}

function aboutOperator(node, visit) {
  return [
    html("div", "", html("code", "muted", node.name)),
    ...section("Cost", costOf(node)),
    ...section("Compiled", compiledAs(node, visit)),
    ...section("Inputs", node.inputs.map((each) => operand(each, nodes[each.from], visit))),
    ...section("Weights", node.weights.map((each) => operand(each))),
    ...section("Outputs", node.outputs.map((each) => operand(each))),
    ...section("Read by", readersOf(node, visit)),
    ...section("Attributes", definitions(node.attributes.map(([name, value]) => [name, html("code", "", value)]))),
    ...section("Origin", [html("code", "", node.origin)]),
  ];
}

function aboutVariable(node, visit) {
  const roles = {
    input: "An input of the model",
    output: "An output of the model",
    outer: "From outside this block, or from its pass before",
  };
  const source = node.edges.find((edge) => edge.target === node)?.source;
  return [
    html("p", "muted", roles[node.kind]),
    ...section("Value", [operand(node.value, source, visit)]),
    ...section("Read by", readersOf(node, visit)),
  ];
}

function inspect(node, visit) {
  byId("guide").hidden = Boolean(node);
  byId("inspector").hidden = !node;
  if (!node) return;
  const about = node.kind === "operator" ? aboutOperator : aboutVariable;
  byId("inspector").replaceChildren(html("h2", node.tone, html("i", ""), node.label), ...about(node, visit));
  byId("side").scrollTop = 0;
}

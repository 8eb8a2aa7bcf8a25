// The totals, and the table by type of operator.

function total(label, figure, remark, precisely = "") {
  const card = html("div", "panel total", html("span", "", label), html("b", "", figure), html("span", "", remark));
  card.title = precisely;
  return card;
}

function basisOf(totals) {
  if (totals.flops === null) return ["FLOPs could not be counted."];
  const inputs = model.countedFor.flatMap(({ name, shape, sequences }, at) => [
    at ? ", " : " for the shape" + (model.countedFor.length > 1 ? "s " : " "),
    html("code", "", `${name}[${shape.join(", ")}]`),
    sequences.length ? ` in ${plural(sequences[0], "sequence")}` : "",
  ]);
  const hasTables = nodes.some((node) => node.weights?.some((each) => each.noun === "a growing table"));
  const remarks = [
    ". A multiply-add is two FLOPs.",
    totals.perPass && "A loop that runs until a condition fails is counted for one pass.",
    totals.conditional && "Every branch is counted, though a call may skip some.",
    totals.partial && "≥ and ? mark where work is left out, since the data decide how much there is.",
    `Parameters include stored statistics${hasTables ? ", but not the rows of growing tables" : ""}.`,
    model.target && `Kernels are those for ${model.target}.`,
  ];
  return ["Counted", ...inputs, remarks.filter(Boolean).join(" ")];
}

function typeRow(row, choose) {
  const share = model.totals.flops ? (100 * row.flops) / model.totals.flops : 0;
  const bar = html("div", "");
  bar.style.width = `${share}%`;
  const cells = [
    html("td", "", html("i", ""), link(row.type, () => choose(row.type))),
    html("td", "", exact(row.operators)),
    html("td", "", row.parameters ? rounded(row.parameters) : "–"),
    html("td", "", row.flops || row.partial ? amount(row, "flops") + (row.perPass ? " (one pass)" : "") : "–"),
    html("td", "share", bar),
    html("td", "", share ? (share < 0.1 ? "< 0.1%" : `${share.toFixed(1)}%`) : "–"),
  ];
  const ofType = nodes.filter((node) => node.type === row.type);
  return html("tr", (ofType.find((node) => node.count) ?? ofType[0]).tone, ...cells);
}

function showSummary(chooseType) {
  const totals = model.totals;
  const scope = totals.perPass ? "one pass of loops" : totals.conditional ? "with every branch" : "for one call";
  const work = (label, key) =>
    total(label, amount(totals, key), totals[key] === null ? "not known" : scope, amount(totals, key, exact));
  const kernels = totals.kernels === null ? "kernels not known" : `in ${plural(totals.kernels, "kernel")}`;
  document.title = `${model.title} · headrace`;
  byId("title").textContent = model.title;
  byId("format").textContent = model.format;
  byId("notes").append(...model.notes.map((note) => html("p", "note", note)));
  byId("totals").append(
    total("Parameters", rounded(totals.parameters), rounded(totals.bytes, "B"), exact(totals.parameters)),
    work("Multiply-adds", "multiplyAdds"),
    work("FLOPs", "flops"),
    total("Operators", exact(totals.operators), kernels),
  );
  byId("basis").append(...basisOf(totals));
  byId("types").append(...model.types.map((row) => typeRow(row, chooseType)));
}

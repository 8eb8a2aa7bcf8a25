// Elements and figures. What comes from the model only ever becomes a text node.

const byId = (id) => document.getElementById(id);

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== null));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS(byId("graph").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function link(text, action) {
  const button = html("button", "link", text);
  button.addEventListener("click", action);
  return button;
}

const exact = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${exact(number)} ${noun}${number === 1 ? "" : "s"}`;

function rounded(number, unit = "") {
  const prefixes = ["", "k", "M", "G", "T", "P", "E"];
  let power = 0;
  while (number / 1000 ** power >= 999.5 && power < prefixes.length - 1) power++;
  return `${power ? (number / 1000 ** power).toPrecision(3) : number} ${prefixes[power]}${unit}`.trim();
}

// A count that leaves work out is a lower bound, and says so.
function amount(count, key, format = rounded) {
  if (count[key] === null) return "–";
  if (!count.partial) return format(count[key]);
  return count[key] ? `≥ ${format(count[key])}` : "?";
}

const shapeText = (shape) => (shape.length > 1 ? shape.join(" × ") : shape.length ? `[${shape[0]}]` : "scalar");

function typeText({ dtype, shape, noun }) {
  return [dtype + (shape ? `[${shape.join(", ")}]` : ""), noun].filter(Boolean).join(", ");
}

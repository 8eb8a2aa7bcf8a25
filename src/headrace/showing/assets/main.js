// Selection, search and the controls.

const viewport = new Viewport(select);
const search = { found: [], at: 0 };

function select(node) {
  highlight("selected", node ? [node.element] : []);
  highlight("fused", node ? fusedWith(node).map((each) => each.element) : []);
  highlight("near", node ? node.edges.map((edge) => edge.element) : []);
  byId("edges").append(...(node?.edges ?? []).map((edge) => edge.element)); // above others in their lanes
  inspect(node, visit);
}

function visit(node) {
  select(node);
  viewport.reveal(node);
}

function find(matches) {
  search.found = nodes.filter(matches).sort((a, b) => a.box[1] - b.box[1]);
  highlight("match", search.found.flatMap((node) => [node.element, node.mark]));
  goToMatch(0);
}

function goToMatch(at) {
  const count = search.found.length;
  search.at = count && (at + count) % count;
  byId("matches").textContent = count ? `${search.at + 1} of ${count}` : byId("search").value.trim() && "No match";
  if (count) visit(search.found[search.at]);
}

function chooseType(type) {
  byId("search").value = type;
  byId("search").focus();
  find((node) => node.type === type);
}

function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").textContent = isDark ? "Light" : "Dark";
}

function toggleSummary() {
  const isHidden = byId("summary").toggleAttribute("hidden");
  byId("fold").textContent = isHidden ? "Show summary" : "Hide summary";
  byId("fold").setAttribute("aria-expanded", !isHidden);
}

const BUTTONS = {
  "zoom-in": () => viewport.zoom(1.3),
  "zoom-out": () => viewport.zoom(1 / 1.3),
  "zoom-reset": () => viewport.zoom(1 / viewport.scale),
  fit: () => viewport.fit(),
  fold: toggleSummary,
  theme: () => setDark(!document.documentElement.classList.contains("dark")),
};
const KEYS = {
  "/": () => byId("search").focus(),
  "+": BUTTONS["zoom-in"],
  "=": BUTTONS["zoom-in"],
  "-": BUTTONS["zoom-out"],
  Escape: () => select(null),
  ArrowLeft: () => viewport.pan(80, 0),
  ArrowRight: () => viewport.pan(-80, 0),
  ArrowUp: () => viewport.pan(0, 80),
  ArrowDown: () => viewport.pan(0, -80),
};

for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
byId("search").addEventListener("input", (event) => {
  const query = event.target.value.trim().toLowerCase();
  find((node) => query && node.words.includes(query));
});
document.addEventListener("keydown", (event) => {
  if (event.target === byId("search")) {
    if (event.key === "Enter") goToMatch(search.at + (event.shiftKey ? -1 : 1));
  } else if (Object.hasOwn(KEYS, event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setDark(prefersDark.matches));
setDark(prefersDark.matches);
showSummary(chooseType);
drawGraph();
viewport.start();

// Panning and zooming, and the map beside the graph.

const MARGIN = 24;
const LARGEST_SCALE = 3;
const LEGIBLE_SCALE = 0.3;

class Viewport {
  constructor(onClick) {
    this.graph = byId("graph");
    [this.width, this.height] = model.size.map((size) => Math.max(size, 1));
    [this.x, this.y, this.scale] = [0, 0, 1];
    byId("map").setAttribute("viewBox", `0 0 ${this.width} ${this.height}`);
    this.followPointers(onClick);
    this.followMap();
    this.graph.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    new ResizeObserver(() => this.pan(0, 0)).observe(this.graph.parentElement);
  }

  get frame() {
    return this.graph.getBoundingClientRect();
  }

  get wholeScale() {
    const { width, height } = this.frame;
    return Math.max(Math.min((width - 2 * MARGIN) / this.width, (height - 2 * MARGIN) / this.height, 1), 1e-4);
  }

  // Some of the graph always stays in sight.
  pan(right, down) {
    const { width, height } = this.frame;
    const kept = (offset, view, size) => Math.min(Math.max(offset, view / 4 - size * this.scale), view * 0.75);
    this.x = kept(this.x + right, width, this.width);
    this.y = kept(this.y + down, height, this.height);
    byId("sheet").setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
    this.graph.classList.toggle("far", this.scale < LEGIBLE_SCALE);
    byId("zoom-reset").textContent = `${Math.max(Math.round(100 * this.scale), 1)}%`;
    const [x, y] = [Math.max(-this.x / this.scale, 0), Math.max(-this.y / this.scale, 0)];
    const seen = {
      x,
      y,
      width: Math.min((width - this.x) / this.scale, this.width) - x,
      height: Math.min((height - this.y) / this.scale, this.height) - y,
    };
    for (const [name, value] of Object.entries(seen)) byId("map-view").setAttribute(name, Math.max(value, 0));
  }

  zoom(factor, x = this.frame.width / 2, y = this.frame.height / 2) {
    const scale = Math.min(Math.max(this.scale * factor, this.wholeScale / 2), LARGEST_SCALE);
    const growth = scale / this.scale - 1;
    this.scale = scale;
    this.pan((this.x - x) * growth, (this.y - y) * growth);
  }

  centre(x, y, scale = this.scale) {
    this.scale = scale;
    this.pan(this.frame.width / 2 - x * scale - this.x, this.frame.height / 2 - y * scale - this.y);
  }

  fit() {
    this.centre(this.width / 2, this.height / 2, this.wholeScale);
  }

  // The whole graph if it can be read so, and otherwise its top.
  start() {
    if (this.wholeScale >= 0.7) return this.fit();
    const scale = Math.min(Math.max((this.frame.width - 2 * MARGIN) / this.width, 0.7), 0.9);
    const [x, , width] = nodes.find((node) => node.box[1] === 0).box;
    const middle = this.width * scale <= this.frame.width ? this.width / 2 : x + width / 2;
    this.centre(middle, (this.frame.height / 2 - MARGIN) / scale, scale);
  }

  reveal(node) {
    const [x, y, width, height] = node.box;
    this.centre(x + width / 2, y + Math.min(height / 2, 120), Math.max(this.scale, 0.8));
  }

  onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
    if (!event.ctrlKey && !event.metaKey) return this.pan(-event.deltaX * unit, -event.deltaY * unit);
    const step = Math.min(Math.max(event.deltaY * unit, -30), 30);
    this.zoom(Math.exp(-step / 100), event.clientX - this.frame.left, event.clientY - this.frame.top);
  }

  followPointers(onClick) {
    const pointers = new Map();
    let pressed = null;
    let travelled = 0;
    this.graph.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      pointers.set(event.pointerId, event);
      [pressed, travelled] = [event.target, pointers.size > 1 ? Infinity : 0];
      this.graph.setPointerCapture(event.pointerId);
    });
    this.graph.addEventListener("pointermove", (event) => {
      const last = pointers.get(event.pointerId);
      if (!last) return;
      pointers.set(event.pointerId, event);
      const other = [...pointers.values()].find((each) => each !== event);
      const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
      travelled += distance(event, last);
      if (!other) return this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      const factor = distance(event, other) / Math.max(distance(last, other), 1);
      this.zoom(factor, other.clientX - this.frame.left, other.clientY - this.frame.top);
    });
    this.graph.addEventListener("pointerup", (event) => {
      if (pointers.delete(event.pointerId) && travelled < 5) onClick(nodes[pressed.closest(".node")?.dataset.node]);
    });
    this.graph.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  }

  followMap() {
    const map = byId("map");
    const go = (event) => {
      const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
      this.centre(point.x, point.y);
    };
    map.addEventListener("pointerdown", (event) => {
      map.setPointerCapture(event.pointerId);
      go(event);
    });
    map.addEventListener("pointermove", (event) => map.hasPointerCapture(event.pointerId) && go(event));
  }
}

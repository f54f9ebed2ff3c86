// The visible region of the map, and the pointer and keyboard gestures that pan and zoom it.

const MAX_ZOOM = 400;
const MAX_FIT_ZOOM = 6;

class Viewport {
  /**
   * `extent` is the map's [width, height], and `fillRatio` the fraction of the canvas that it fills.
   * `listener` has `onChange()`, `onHover(x, y)`, `onLeave()` and `onClick(x, y)`.
   */
  constructor(canvas, extent, fillRatio, listener) {
    Object.assign(this, { canvas, extent, fillRatio, listener, pointers: new Map(), dragDistance: 0 });
    this.reset();
    canvas.addEventListener("wheel", (event) => this.handleWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.handlePointerDown(event));
    canvas.addEventListener("pointermove", (event) => this.handlePointerMove(event));
    canvas.addEventListener("pointerup", (event) => this.handlePointerUp(event));
    canvas.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    canvas.addEventListener("pointerleave", () => listener.onLeave());
    canvas.addEventListener("dblclick", (event) => this.zoomBy(2, event.offsetX, event.offsetY));
    canvas.addEventListener("keydown", (event) => this.handleKey(event));
  }

  reset() {
    this.zoom = 1;
    this.center = this.extent.map((size) => size / 2);
    this.listener.onChange();
  }

  /** The affine map to CSS pixels, `point * scale + offset` along each axis. */
  get transform() {
    const sizes = [this.canvas.clientWidth, this.canvas.clientHeight];
    const fitScales = sizes.map((size, axis) => (this.fillRatio * size) / Math.max(this.extent[axis], 0.01));
    // One axis may be stretched by up to 1.5 to fill the canvas.
    const scale = fitScales.map((fit) => this.zoom * Math.min(fit, 1.5 * Math.min(...fitScales)));
    return { scale, offset: sizes.map((size, axis) => size / 2 - this.center[axis] * scale[axis]) };
  }

  /** Center on a [min, max] range for each axis, and zoom until the ranges fill most of the canvas. */
  fitRanges(ranges) {
    const zooms = ranges.map(([min, max], axis) => (0.7 * this.extent[axis]) / (max - min || 1e-9));
    this.zoom = Math.max(1, Math.min(MAX_FIT_ZOOM, ...zooms));
    if (this.zoom === 1) return this.reset();
    this.center = ranges.map(([min, max]) => (min + max) / 2);
    this.listener.onChange();
  }

  panBy(...pixels) {
    const { scale } = this.transform;
    this.center = this.center.map((coordinate, axis) =>
      Math.max(0, Math.min(this.extent[axis], coordinate - pixels[axis] / scale[axis])),
    );
    this.listener.onChange();
  }

  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const zoom = Math.min(MAX_ZOOM, this.zoom * factor);
    if (zoom <= 1) return this.reset();
    const growth = zoom / this.zoom - 1;
    this.zoom = zoom;
    const { clientWidth, clientHeight } = this.canvas;
    this.panBy(growth * (clientWidth / 2 - x), growth * (clientHeight / 2 - y));
  }

  handleWheel(event) {
    // At minimum zoom, scrolling down scrolls the page.
    if (this.zoom === 1 && event.deltaY > 0 && !event.ctrlKey) return;
    event.preventDefault();
    const rate = event.deltaMode ? 0.06 : event.ctrlKey ? 0.01 : 0.0025;
    this.zoomBy(Math.exp(-event.deltaY * rate), event.offsetX, event.offsetY);
  }

  handlePointerDown(event) {
    if (event.button) return;
    this.canvas.setPointerCapture(event.pointerId);
    if (!this.pointers.size) this.dragDistance = 0;
    this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  }

  handlePointerMove({ pointerId, offsetX: x, offsetY: y }) {
    const previous = this.pointers.get(pointerId);
    if (!previous) return this.listener.onHover(x, y);
    this.pointers.set(pointerId, [x, y]);
    this.dragDistance += Math.hypot(x - previous[0], y - previous[1]);
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    if (!other) return this.panBy(x - previous[0], y - previous[1]);
    const measureSpan = (point) => Math.hypot(point[0] - other[0], point[1] - other[1]) || 1;
    this.zoomBy(measureSpan([x, y]) / measureSpan(previous), ...other);
  }

  handlePointerUp(event) {
    if (this.pointers.delete(event.pointerId) && this.dragDistance < 5) {
      this.listener.onClick(event.offsetX, event.offsetY);
    }
  }

  handleKey(event) {
    const pans = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };
    const zooms = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in pans) this.panBy(...pans[event.key]);
    else if (event.key in zooms) this.zoomBy(zooms[event.key]);
    else return;
    event.preventDefault();
  }
}

// Draw the documents on a canvas, with non-overlapping labels.

// Up to this many visible documents, every one gets a title label if there is space.
const MAX_FULLY_LABELED = 250;

class DocumentMap {
  /**
   * `points` has the arrays `x`, `y` and `titles`. `state` has `groups`, `groupOf`, the mask
   * `isVisible`, the `selected` document's index (or -1), and the indices of its `neighbours`.
   */
  constructor(canvas, points, state, onHover, onSelect) {
    Object.assign(this, { canvas, points, state, context: canvas.getContext("2d") });
    this.font = getComputedStyle(canvas).fontFamily;
    const extent = [points.x, points.y].map((values) => values.reduce((a, b) => Math.max(a, b)));
    this.viewport = new Viewport(canvas, extent, points.x.length < 300 ? 0.78 : 0.94, {
      onChange: () => (onHover(-1), this.scheduleDraw()),
      onLeave: () => onHover(-1),
      onHover: (x, y) => onHover(this.findNearest(x, y), x, y),
      onClick: (x, y) => onSelect(this.findNearest(x, y)),
    });
    new ResizeObserver(() => this.scheduleDraw()).observe(canvas);
  }

  /** Return a document's position on the canvas, in CSS pixels. */
  getPixel(index, { scale, offset } = this.viewport.transform) {
    return [this.points.x[index] * scale[0] + offset[0], this.points.y[index] * scale[1] + offset[1]];
  }

  isInView([x, y]) {
    return x >= 0 && y >= 0 && x <= this.width && y <= this.height;
  }

  /** Return the index of the nearest visible document within 14 pixels, or -1. */
  findNearest(x, y) {
    const transform = this.viewport.transform;
    let [nearest, minDistance] = [-1, 14];
    this.state.isVisible.forEach((isVisible, index) => {
      if (!isVisible) return;
      const [px, py] = this.getPixel(index, transform);
      const distance = Math.abs(px - x) < minDistance ? Math.hypot(px - x, py - y) : minDistance;
      if (distance < minDistance) [nearest, minDistance] = [index, distance];
    });
    return nearest;
  }

  /** Center the map on a document if it is outside the viewport. */
  revealDocument(index) {
    this.measureCanvas();
    const [x, y] = this.getPixel(index);
    if (!this.isInView([x, y])) this.viewport.panBy(this.width / 2 - x, this.height / 2 - y);
  }

  /** Zoom to the documents at `indices`, ignoring the outermost 3% at each end of each axis. */
  fitDocuments(indices) {
    const outlierCount = Math.floor(0.03 * indices.length);
    this.viewport.fitRanges([this.points.x, this.points.y].map((values) => {
      const sorted = indices.map((index) => values[index]).sort((a, b) => a - b);
      return [sorted[outlierCount], sorted.at(-1 - outlierCount)];
    }));
  }

  measureCanvas() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  scheduleDraw() {
    this.frameRequest ||= requestAnimationFrame(() => {
      this.frameRequest = 0;
      this.drawFrame();
    });
  }

  drawFrame() {
    const { canvas, context, state } = this;
    this.measureCanvas();
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    const transform = this.viewport.transform;
    this.pixels = this.points.x.map((_, index) => this.getPixel(index, transform));
    const selectMembers = (group, isVisible) =>
      group.members.filter((index) => state.isVisible[index] === isVisible && this.isInView(this.pixels[index]));
    const visibleByGroup = state.groups.map((group) => selectMembers(group, 1));
    const visible = visibleByGroup.flat();
    const filteredOut = state.groups.flatMap((group) => selectMembers(group, 0));
    const computeRadius = (count) => Math.min(6, Math.max(1.3, 40 * Math.max(count, 1) ** -0.34));
    const baseRadius = computeRadius(visible.length + filteredOut.length);
    const radius = Math.min(computeRadius(visible.length), 2 * baseRadius);
    const isSparse = visible.length <= MAX_FULLY_LABELED;

    this.drawDots(filteredOut, baseRadius, "#e2e5eb");
    context.globalAlpha = state.selected < 0 || isSparse ? 0.8 : 0.35;
    state.groups.forEach((group, position) => this.drawDots(visibleByGroup[position], radius, group.color));
    context.globalAlpha = 1;
    if (state.selected >= 0) this.drawSelection(radius);

    this.labelBoxes = [];
    state.groups.forEach((group, position) =>
      this.drawGroupLabel(group, visibleByGroup[position], transform, visible.length < 1500),
    );
    if (isSparse || this.viewport.zoom >= 3) this.drawTitles(visible, radius);
  }

  drawDots(indices, radius, color) {
    const { context } = this;
    context.fillStyle = color;
    for (const index of indices) {
      const [x, y] = this.pixels[index];
      // fillRect is several times faster than arc, and looks the same below 2 pixels.
      if (radius < 2) {
        context.fillRect(x - 0.85 * radius, y - 0.85 * radius, 1.7 * radius, 1.7 * radius);
      } else {
        context.beginPath();
        context.arc(x, y, radius, 0, 2 * Math.PI);
        context.fill();
      }
    }
  }

  /** Outline the selected document and its neighbours, and connect them with lines. */
  drawSelection(radius) {
    const { context, pixels } = this;
    const { selected, neighbours, groupOf } = this.state;
    Object.assign(context, { strokeStyle: "#1c223099", lineWidth: 1 });
    context.beginPath();
    for (const index of neighbours) {
      context.moveTo(...pixels[selected]);
      context.lineTo(...pixels[index]);
    }
    context.stroke();
    for (const index of [...neighbours, selected]) {
      const innerRadius = Math.max(radius, 3.5) + (index === selected ? 2.5 : 0);
      this.drawDots([index], innerRadius + 1.5, "#1c2230");
      this.drawDots([index], innerRadius, groupOf[index].color);
    }
  }

  /** Draw a group's name at its density peak, or above the nearby dots if `avoidDots`. */
  drawGroupLabel(group, visible, { scale, offset }, avoidDots) {
    if (!group.position || !visible.length || visible.length < 0.03 * group.members.length) return;
    let [x, y] = group.position.map((coordinate, axis) => coordinate * scale[axis] + offset[axis]);
    if (!this.isInView([x, y])) return;
    const maxDistance = visible.length < 12 ? 140 : 70;
    const dots = avoidDots ? visible.map((index) => this.pixels[index]) : [];
    const nearby = dots.filter(([px, py]) => Math.hypot(px - x, py - y) < maxDistance);
    if (nearby.length) y = Math.min(...nearby.map(([, py]) => py)) - 20;
    this.context.font = `600 ${this.width < 600 ? 11 : 13}px ${this.font}`;
    for (const name of [group.name, group.name.split(", ").slice(0, 2).join(", ")]) {
      const text = truncateText(name, 40);
      const width = this.context.measureText(text).width;
      const left = Math.max(2, Math.min(x - width / 2, this.width - width - 2));
      if ([0, -17, 17].some((dy) => this.drawLabel(text, left, y + dy, width, "#1c2230"))) return;
    }
  }

  /** Label a sparse view without covering any dot, or about 30 documents of a dense one. */
  drawTitles(visible, radius) {
    const stride = visible.length > MAX_FULLY_LABELED ? 2 ** Math.round(Math.log2(visible.length / 30)) : 1;
    const dots = stride > 1 ? [] : visible.map((index) => this.pixels[index]);
    this.context.font = `11px ${this.font}`;
    for (const index of visible) if (index % stride === 0) this.drawTitle(index, radius, dots);
  }

  drawTitle(index, radius, dots) {
    const [x, y] = this.pixels[index];
    const text = truncateText(this.points.titles[index], 34);
    const width = this.context.measureText(text).width;
    const coversDot = (left, middle) =>
      dots.some(([px, py]) => px > left - radius && px < left + width + radius && Math.abs(py - middle) < radius + 4);
    const [gap, centered] = [radius + (index === this.state.selected ? 8 : 4), x - width / 2];
    const positions = [[x + gap, y], [x - gap - width, y], [centered, y + gap + 6], [centered, y - gap - 6]];
    positions.some((position) => !coversDot(...position) && this.drawLabel(text, ...position, width, "#4a5262"));
  }

  /** Draw a label unless it would leave the canvas or overlap another. Return whether it was drawn. */
  drawLabel(text, x, y, width, color) {
    const overlapsBox = ([left, right, middle]) => x < right + 6 && left < x + width + 6 && Math.abs(middle - y) < 15;
    if (!this.isInView([x, y - 7]) || !this.isInView([x + width, y + 7])) return false;
    if (this.labelBoxes.some(overlapsBox)) return false;
    this.labelBoxes.push([x, x + width, y]);
    const style = { strokeStyle: "#ffffffe6", lineWidth: 4, lineJoin: "round", fillStyle: color };
    Object.assign(this.context, style, { textBaseline: "middle" });
    this.context.strokeText(text, x, y);
    this.context.fillText(text, x, y);
    return true;
  }
}

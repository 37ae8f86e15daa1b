// The CPUs that a target used over time, on which ranges are chosen by dragging.
// A range is [from, until], in ms since 1970.

class Timeline {
  static LEFT = 64;
  static TOP = 8;
  static FLOOR = 100;
  static MAX_BARS = 240;
  // Round lengths, for bars and for the ticks of the axis.
  static STEPS = [10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800].map((s) => 1000 * s);

  // `onChoose` gets a range, and whether Shift was held.
  constructor(svg, onChoose) {
    Object.assign(this, { svg, onChoose, marks: {} });
    svg.addEventListener("pointerdown", (event) => {
      if (!this.data || event.button) return;
      this.drag = { start: this.timeAt(event), isBase: event.shiftKey };
      svg.setPointerCapture(event.pointerId);
    });
    svg.addEventListener("pointermove", (event) => {
      if (this.drag) this.mark({ [this.drag.isBase ? "base" : "chosen"]: this.dragged(event) });
    });
    svg.addEventListener("pointerup", (event) => {
      if (this.drag) onChoose(this.dragged(event), this.drag.isBase);
      this.drag = null;
    });
    svg.addEventListener("pointercancel", () => (this.drag = null));
    new ResizeObserver(() => this.paint()).observe(svg);
  }

  stepFor(count) {
    return Timeline.STEPS.find((step) => step * count >= this.data.until - this.data.from) ?? Timeline.STEPS.at(-1);
  }

  xOf(time) {
    const { from, until } = this.data, share = Math.min(Math.max((time - from) / (until - from), 0), 1);
    return Timeline.LEFT + share * (this.svg.clientWidth - Timeline.LEFT - 1);
  }

  timeAt(event) {
    const { from, until } = this.data, x = event.clientX - this.svg.getBoundingClientRect().left;
    const share = (x - Timeline.LEFT) / (this.svg.clientWidth - Timeline.LEFT - 1);
    return from + Math.min(Math.max(share, 0), 1) * (until - from);
  }

  // It is widened to whole bars, so a click chooses one bar.
  dragged(event) {
    const step = this.stepFor(Timeline.MAX_BARS), ends = [this.drag.start, this.timeAt(event)];
    const end = (Math.floor(Math.max(...ends) / step) + 1) * step;
    return [Math.floor(Math.min(...ends) / step) * step, Math.min(end, this.data.until)];
  }

  recordedIn(from, until) {
    return this.data.recorded.reduce((sum, [a, b]) => sum + Math.max(Math.min(b, until) - Math.max(a, from), 0), 0);
  }

  // [from, until, CPUs] for each step. A window's CPU time is spread evenly over the
  // part of it that was recorded.
  bars() {
    const step = this.stepFor(Timeline.MAX_BARS), { from: first, until: last } = this.data, sums = new Map();
    for (const [from, until, cpu] of this.data.windows) {
      const rate = cpu / (this.recordedIn(from, until) || Infinity);
      for (let at = Math.floor(Math.max(from, first) / step) * step; at < Math.min(until, last); at += step)
        sums.set(at, (sums.get(at) ?? 0) + rate * this.recordedIn(Math.max(at, from), Math.min(at + step, until)));
    }
    // A sliver of time has too few samples to give a rate.
    return [...sums].map(([at, cpu]) => [at, at + step, cpu, this.recordedIn(at, at + step)])
      .filter(([, , cpu, recorded]) => cpu > 0 && recorded >= 1000)
      .map(([from, until, cpu, recorded]) => [from, until, cpu / recorded]);
  }

  // The time since the last window is no gap yet, if the service is still sampling.
  gaps() {
    const { from, until, recorded, continuous } = this.data, gaps = [];
    let reached = from;
    for (const [a, b] of recorded) {
      if (a > reached) gaps.push([reached, a]);
      reached = Math.max(reached, b);
    }
    if (until - reached > (continuous ? 15000 : 0)) gaps.push([reached, until]);
    return gaps;
  }

  box(kind, [from, until], top, title = "") {
    const x = this.xOf(from), width = Math.max(this.xOf(until) - x, 1);
    return draw(`rect.${kind}`, { x, width, y: top, height: Timeline.FLOOR - top }, draw("title", {}, title));
  }

  axis(most) {
    const { LEFT, TOP, FLOOR } = Timeline, { from, until } = this.data, parts = [];
    const step = this.stepFor(this.svg.clientWidth / 130), offset = 60000 * new Date(until).getTimezoneOffset();
    for (const [y, text] of [[TOP, `${Number(most.toPrecision(2))} CPUs`], [FLOOR, "0"]])
      parts.push(draw("line", { x1: LEFT, x2: "100%", y1: y, y2: y }), draw("text", { x: LEFT - 5, y: y + 4, "text-anchor": "end" }, text));
    for (let at = Math.ceil((from - offset) / step) * step + offset; at < until; at += step) {
      const x = this.xOf(at), text = localTime(at).slice(step >= 21600000 ? 5 : 11, step < 60000 ? 19 : 16);
      parts.push(draw("line", { x1: x, x2: x, y1: FLOOR, y2: FLOOR + 5 }), draw("text", { x, y: FLOOR + 16, "text-anchor": "middle" }, text));
    }
    return parts;
  }

  paint(data = this.data) {
    if (!(this.data = data)) return;
    const { TOP, FLOOR } = Timeline, bars = this.bars(), when = ([from, until]) => describeTime({ time: from, duration: until - from });
    const highest = Math.max(0.01, ...bars.map((bar) => bar[2])), unit = 10 ** Math.floor(Math.log10(highest)) / 2;
    const most = Math.ceil(highest / unit) * unit;
    this.marked = draw("g");
    this.svg.replaceChildren(
      ...bars.map((bar) => this.box("bar", bar, FLOOR - ((FLOOR - TOP) * bar[2]) / most, `${bar[2].toFixed(2)} CPUs, ${when(bar)}`)),
      ...this.gaps().map((gap) => this.box("gap", gap, TOP, `Not recorded: ${when(gap)}`)),
      ...this.axis(most), this.marked);
    this.mark({});
  }

  // Shows the ranges `chosen` and `base`, either of which may be null.
  mark(marks) {
    Object.assign(this.marks, marks);
    this.marked?.replaceChildren(...Object.entries(this.marks)
      .filter(([, range]) => range && range[1] > this.data.from)
      .map(([kind, range]) => this.box(kind, range, Timeline.TOP)));
  }
}

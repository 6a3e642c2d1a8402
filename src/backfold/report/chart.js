
// The size of each request, stacked by kind, with the window and the cuts marked.

class Chart {
  constructor(svg, pick) {
    this.svg = svg;
    this.totals = session.steps.map((step) => sum(step.sizes));
    svg.setAttribute("aria-valuemax", this.totals.length);
    const point = (event) => {
      const share = (event.clientX - svg.getBoundingClientRect().left - this.left) / this.width;
      const cut = event.type === "pointerdown" && event.target.closest(".cut")?.dataset.step;
      if (event.buttons) pick(cut ? cut - 1 : Math.floor(share * this.totals.length));
    };
    svg.addEventListener("pointerdown", point);
    svg.addEventListener("pointermove", point);
    new ResizeObserver(() => this.draw()).observe(svg.parentElement);
    this.draw();
  }

  x = (index) => this.left + (this.width * index) / this.totals.length;
  y = (tokens) => this.top + this.height * (1 - tokens / this.most);

  draw() {
    const box = this.svg.getBoundingClientRect();
    Object.assign(this, { left: 52, top: 22, width: box.width - 66, height: box.height - 44 });
    const peak = this.totals.reduce((a, b) => Math.max(a, b), 1);
    // A window far above the requests would flatten them.
    const limit = session.window && session.window < 3 * peak ? session.window : 0;
    this.most = 1.04 * Math.max(peak, limit);
    this.cursor = shape("g", { class: "cursor", "pointer-events": "none" });
    const parts = [this.axes(), this.areas(), this.reported(), this.cuts(), this.limit(limit)];
    this.svg.replaceChildren(...parts.flat(), this.cursor);
    this.show(this.index ?? 0);
  }

  show(index) {
    this.index = index;
    const x = this.x(index + 0.5);
    this.cursor.replaceChildren(
      shape("line", { x1: x, x2: x, y1: this.top, y2: this.y(0) }),
      shape("circle", { cx: x, cy: this.y(this.totals[index]), r: 4 }),
    );
    this.svg.setAttribute("aria-valuenow", index + 1);
  }

  axes() {
    const across = ticks(this.totals.length, this.width / 90).filter(Boolean);
    return [
      ...ticks(this.most, 4).flatMap((tokens) => [
        this.level(tokens, "grid"),
        label(brief(tokens), this.left - 8, this.y(tokens) + 4, "end"),
      ]),
      ...across.map((step) => label(figure(step), this.x(step - 0.5), this.y(0) + 15, "middle")),
      label("step", this.left, this.y(0) + 15, "start"),
    ];
  }

  level(tokens, name) {
    const y = this.y(tokens);
    return shape("line", { class: name, x1: this.left, x2: this.left + this.width, y1: y, y2: y });
  }

  /** Each kind is drawn from the floor up, the tallest first, so that no seam shows. */
  areas() {
    const running = this.totals.map(() => 0);
    const layers = session.kinds.map((kind, k) => {
      const tops = session.steps.map((step, n) => {
        running[n] += step.sizes[k];
        return `V${this.y(running[n]).toFixed(1)}H${this.x(n + 1).toFixed(1)}`;
      });
      const d = `M${this.left} ${this.y(0)}${tops.join("")}V${this.y(0)}Z`;
      return shape("path", { class: `area ${kind}`, d, fill: `var(--${kind})` });
    });
    return layers.filter((_, k) => occurs[k]).reverse();
  }

  reported() {
    const known = session.steps.flatMap((step, n) =>
      step.reported ? `${this.x(n)} ${this.y(step.reported).toFixed(1)}H${this.x(n + 1)}` : [],
    );
    return known.length ? shape("path", { class: "reported", d: `M${known.join("L")}` }) : [];
  }

  limit(tokens) {
    if (!session.window) return [];
    const text = `window ${brief(session.window)}${tokens ? "" : " ↑"}`;
    const name = label(text, this.left + 4, tokens ? this.y(tokens) + 4 : this.top + 4, "start");
    name.classList.add("limit");
    return tokens ? [this.level(tokens, "window"), name] : [name];
  }

  cuts() {
    let free = 0;
    return session.cuts.map((cut, n) => {
      const x = this.x(cut.step - 1);
      const roomy = x >= free;
      if (roomy) free = x + 19;
      return shape(
        "g",
        { class: "cut", "data-step": cut.step },
        shape("title", {}, `Cut ${n + 1}: ${cut.effect}`),
        shape("line", { x1: x, x2: x, y1: this.top - 4, y2: this.y(0) }),
        ...(roomy ? [shape("circle", { cx: x, cy: 10, r: 8.5 }), label(n + 1, x, 13.5)] : []),
      );
    });
  }
}

function label(text, x, y, anchor = "middle") {
  return shape("text", { x, y, "text-anchor": anchor }, String(text));
}

/** Round numbers from 0 to `most`, about `count` of them. */
function ticks(most, count) {
  const rough = Math.max(1, most / Math.max(1, count));
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * [1, 2, 5, 10].find((n) => n * magnitude >= rough);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, n) => n * step);
}

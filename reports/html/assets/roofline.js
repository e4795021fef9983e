// The table of the hot loops, and beside it their places under the machine's ceilings.

const PLOT = { width: 640, height: 380, left: 52, right: 12, top: 10, bottom: 38 };
const LABEL_PX = 13;
const MOST_TICKS = 9;

class Roofline {
  // `choose` marks a row in the tree, and `reveal` also takes the keyboard there.
  constructor(data, choose, reveal) {
    Object.assign(this, { choose, reveal });
    this.loops = data?.loops ?? [];
    this.plotted = this.loops.filter((loop) => loop.spot);
    this.points = new Map();
    this.hasVerdicts = this.loops.some((loop) => loop.verdict);
    this.entries = new Map(this.loops.map((loop) => [loop.row, this.entry(loop)]));
    byId("roofline-section").hidden = !data;
    byId("roofline-plot").hidden = byId("roofline-key").hidden = !this.plotted.length;
    byId("roofline-loops").replaceChildren(...this.entries.values());
    byId("roofline-note").textContent = data?.note ?? "";
    byId("roofline-verdict").textContent = this.hasVerdicts ? "Verdict" : "Bound";
    byId("roofline-plot").replaceChildren(...(this.plotted.length ? [this.plot(data)] : []));
    byId("roofline-before").hidden = !this.plotted.some((loop) => loop.spotBefore);
    byId("roofline-partial").hidden = !this.plotted.some((loop) => loop.isPartial);
  }

  entry(loop) {
    // A long function's name is cut, and the loop's id and place never are.
    const words = [element("span", {}, loop.function), `, ${loop.name} - ${loop.place}`];
    const name = element("button", { type: "button", class: "link", title: loop.title, click: () => this.reveal(loop.row) }, words);
    const cell = (text, kind = null) => element("td", { class: kind, title: loop.reason || null }, text);
    const [kind, label, text] = loop.verdict ?? [null, this.hasVerdicts ? "" : loop.bound, null];
    const numbers = [`${loop.sharePct.toFixed(1)}%`, loop.trips, loop.rate].map((figure) => cell(figure, "number"));
    const figures = [...numbers, cell(loop.ceiling), element("td", { "data-kind": kind, title: text }, label)];
    return element("tr", {}, cell(loop.spot ? String(loop.number) : "", "number"), element("td", { class: "loop" }, name), figures);
  }

  plot({ levels, peaks }) {
    const spots = this.plotted.flatMap((loop) => [loop.spot, loop.spotBefore]).filter(Boolean);
    const roof = largest(peaks.map(([, gflops]) => gflops));
    const across = [...spots.map(([intensity]) => intensity), ...levels.map(([, rate]) => roof / rate / 2)].filter(Boolean);
    this.hasEdge = spots.some(([intensity]) => intensity === null);
    this.x = new LogScale(across.length ? across : [1], 2.5, this.hasEdge ? 8 : 3, PLOT.left, PLOT.width - PLOT.right);
    const up = [...spots.map(([, gflops]) => gflops), ...peaks.map(([, gflops]) => gflops)];
    this.y = new LogScale(up, 2.5, 2, PLOT.height - PLOT.bottom, PLOT.top);
    const bySize = this.plotted.toSorted((a, b) => b.sharePct - a.sharePct);
    const attributes = { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "group", "aria-label": "GFLOP/s against FLOPs per byte" };
    return drawing(
      "svg",
      attributes,
      this.axes(),
      levels.flatMap((level) => this.slope(level, roof)),
      this.peaks(peaks, largest(levels.map(([, rate]) => rate))),
      bySize.filter((loop) => loop.spotBefore).flatMap((loop) => this.trail(loop)),
      (this.headroom = drawing("path", { class: "headroom" })),
      bySize.map((loop) => this.point(loop)),
      this.numbers(bySize),
    );
  }

  axes() {
    const { x, y } = this;
    const [middleX, middleY] = [(x.from + x.to) / 2, (y.from + y.to) / 2];
    return [
      ...x.ticks().flatMap((value) => [
        drawing("path", { class: "grid", d: `M${x.at(value)} ${y.from}V${y.to}` }),
        drawing("text", { x: x.at(value), y: y.from + 15, "text-anchor": "middle" }, tickText(value)),
      ]),
      ...y.ticks().flatMap((value) => [
        drawing("path", { class: "grid", d: `M${x.from} ${y.at(value)}H${x.to}` }),
        drawing("text", { x: x.from - 5, y: y.at(value) + 4, "text-anchor": "end" }, tickText(value)),
      ]),
      drawing("path", { class: "frame", d: `M${x.from} ${y.to}V${y.from}H${x.to}` }),
      drawing("text", { x: middleX, y: PLOT.height - 4, "text-anchor": "middle" }, "FLOPs per byte"),
      drawing("text", { transform: `translate(11 ${middleY}) rotate(-90)`, "text-anchor": "middle" }, "GFLOP/s"),
      this.hasEdge ? drawing("text", { x: x.to, y: PLOT.height - 4, "text-anchor": "end" }, "at the edge: no bytes") : null,
    ];
  }

  // A level's bandwidth, from the plot's edge up to the highest peak.
  slope([name, rate], roof) {
    const [start, end] = [Math.max(this.x.least, this.y.least / rate), roof / rate];
    const [x0, y0, x1, y1] = [this.x.at(start), this.y.at(start * rate), this.x.at(end), this.y.at(roof)];
    const degrees = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
    return [
      drawing("path", { class: "roof", d: `M${x0} ${y0}L${x1} ${y1}` }),
      drawing("text", { class: "name", transform: `translate(${x0} ${y0}) rotate(${degrees})`, x: 8, y: -3 }, name),
    ];
  }

  // Two precisions may peak at one rate. Their names then stand on either side of the line.
  peaks(peaks, fastestLevel) {
    let lastY = -Infinity;
    return peaks.toSorted((a, b) => b[1] - a[1]).flatMap(([name, gflops, elementBits]) => {
      const y = this.y.at(gflops);
      const start = this.x.at(Math.max(this.x.least, gflops / fastestLevel));
      lastY = y - 4 < lastY + LABEL_PX ? Math.max(lastY + LABEL_PX, y + 12) : y - 4;
      return [
        drawing("path", { class: "roof", "data-bits": elementBits, d: `M${start} ${y}H${this.x.to}` }),
        drawing("text", { class: "name", "data-bits": elementBits, x: this.x.to - 2, y: lastY, "text-anchor": "end" }, name),
      ];
    });
  }

  place([intensity, gflops]) {
    return [intensity === null ? this.x.to - 14 : this.x.at(intensity), this.y.at(gflops)];
  }

  trail(loop) {
    const [[x0, y0], [x1, y1]] = [loop.spotBefore, loop.spot].map((spot) => this.place(spot));
    return [drawing("path", { class: "before", d: `M${x0} ${y0}L${x1} ${y1}` }), drawing("circle", { class: "before", cx: x0, cy: y0, r: 3 })];
  }

  point(loop) {
    const [x, y] = this.place(loop.spot);
    const r = radius(loop);
    const round = `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
    const square = `M${x - 0.9 * r} ${y - 0.9 * r}h${1.8 * r}v${1.8 * r}h${-1.8 * r}z`;
    const label = [loop.title, `${loop.sharePct.toFixed(1)}% of the time`, loop.rate, loop.ceiling, loop.bound, loop.reason].filter(Boolean).join("; ");
    const attributes = {
      d: loop.isVector ? round : square,
      class: loop.isPartial ? "point partial" : "point",
      "data-bits": loop.elementBits,
      role: "button",
      tabindex: loop === this.plotted[0] ? 0 : -1,
      "aria-label": label,
      click: () => this.choose(loop.row),
      keydown: (event) => this.onKey(event, loop),
    };
    this.points.set(loop.row, drawing("path", attributes, drawing("title", {}, label)));
    return this.points.get(loop.row);
  }

  // Each number takes the first place around its point that is clear of points and other numbers.
  numbers(loops) {
    const taken = loops.map((loop) => [...this.place(loop.spot), radius(loop)]);
    return loops.map((loop) => {
      const [x, y] = this.place(loop.spot);
      const around = [8, 20, 32].flatMap((gap) =>
        [0, 4, 2, 6, 1, 3, 5, 7].map((turn) => {
          const [distance, angle] = [radius(loop) + gap, (turn * Math.PI) / 4];
          return [x + distance * Math.cos(angle), y + distance * Math.sin(angle)];
        }),
      );
      const isClear = ([a, b]) => a < this.x.to - 6 && taken.every(([c, d, r]) => Math.hypot(a - c, b - d) > r + 6);
      const [a, b] = around.find(isClear) ?? around[0];
      taken.push([a, b, 7]);
      const isFar = Math.hypot(a - x, b - y) > radius(loop) + 12;
      const leader = isFar ? drawing("path", { class: "frame", d: `M${x} ${y}L${a} ${b}` }) : null;
      return drawing("g", { class: "tag", "aria-hidden": true }, leader, drawing("text", { x: a, y: b + 4, "text-anchor": "middle" }, String(loop.number)));
    });
  }

  // Marks the chosen row, and the way up to its own ceiling.
  show(row) {
    for (const [id, entry] of this.entries) entry.classList.toggle("chosen", id === row);
    const list = byId("roofline-list");
    const top = this.entries.get(row)?.offsetTop;
    if (top < list.scrollTop + ROW_PX || top > list.scrollTop + list.clientHeight - ROW_PX) list.scrollTop = top - list.clientHeight / 2;
    for (const [id, point] of this.points) {
      point.setAttribute("aria-pressed", id === row);
      if (this.points.has(row)) point.tabIndex = id === row ? 0 : -1;
    }
    const loop = this.plotted.find((it) => it.row === row);
    this.headroom?.removeAttribute("d");
    if (!loop?.ceilingPct) return;
    const [x, y] = this.place(loop.spot);
    this.headroom.setAttribute("d", `M${x} ${y}V${this.y.at((100 * loop.spot[1]) / loop.ceilingPct)}m-6 0h12`);
  }

  focus(row) {
    if (!this.points.has(row)) return;
    byId("roofline-plot").scrollIntoView({ block: "nearest" });
    this.points.get(row).focus();
  }

  onKey(event, loop) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (!step && event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    if (!step) return this.reveal(loop.row);
    const next = this.plotted.at((this.plotted.indexOf(loop) + step) % this.plotted.length);
    this.choose(next.row);
    this.focus(next.row);
  }
}

class LogScale {
  // It reaches past the values by the two factors.
  constructor(values, below, above, from, to) {
    Object.assign(this, { least: Math.min(...values) / below, most: Math.max(...values) * above, from, to });
  }

  at(value) {
    return this.from + ((this.to - this.from) * Math.log(value / this.least)) / Math.log(this.most / this.least);
  }

  ticks() {
    const [first, last] = [this.least, this.most].map((value) => Math.floor(Math.log10(value)));
    const every = Math.ceil((last - first + 1) / MOST_TICKS);
    const powers = Array.from({ length: last - first + 1 }, (_, index) => first + index).filter((power) => power % every === 0);
    const within = (steps) => powers.flatMap((power) => steps.map((step) => step * 10 ** power)).filter((value) => value >= this.least && value <= this.most);
    return within([1, 2, 5]).length <= MOST_TICKS && every === 1 ? within([1, 2, 5]) : within([1]);
  }
}

function tickText(value) {
  return value >= 1e-3 && value < 1e5 ? String(Number(value.toPrecision(1))) : value.toExponential(0);
}

// The area follows the loop's own time.
function radius(loop) {
  return 3.5 + 0.9 * Math.sqrt(Math.min(loop.sharePct, 100));
}

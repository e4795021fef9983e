// CPU time slice by slice.

function timelineBars(seconds, peak, run) {
  const sliceS = run.wallS / seconds.length;
  const bars = seconds.map((value, index) => {
    const title = `${(run.startS + index * sliceS).toFixed(2)} s: ${(value / sliceS).toFixed(2)} threads busy`;
    return element("span", { title, style: `--share: ${(100 * value) / (peak || 1)}%` });
  });
  return element("div", { class: "slices", role: "img", "aria-label": "CPU time over the run" }, bars);
}

function timeAxis(run) {
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((part) => `${(run.startS + part * run.wallS).toPrecision(3)} s`);
  return element("div", { class: "axis quiet" }, ticks.map((tick) => element("span", {}, tick)));
}

// All lines share one scale.
function drawTimeline(run, reveal) {
  const lines = run.timelines.filter(([, , seconds]) => seconds.length > 0);
  const peak = largest(lines.flatMap(([, , seconds]) => seconds));
  const cells = lines.flatMap(([row, title, seconds]) => [
    element("button", { type: "button", class: "link", title, click: () => reveal(row) }, title),
    timelineBars(seconds, peak, run),
  ]);
  byId("timeline-section").hidden = lines.length === 0;
  byId("timeline").replaceChildren(...cells, element("span"), timeAxis(run));
}

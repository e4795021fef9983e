// The chosen row's verdict, work, source, instructions, findings, calls and threads.

const MOST_THREADS_SHOWN = 200;

function drawDetails(details, runIndex, run, reveal, toPoint) {
  const figures = details.runs[runIndex] ?? {};
  const coverage = run ? [["Coverage", figures.coverage ?? `this code is not in ${run.name}`]] : [];
  const timeline = figures.timeline ?? [];
  const listings = [
    part("Source", [...sourceListings(figures), ...(figures.remarks ? [facts(figures.remarks, "remarks")] : [])]),
    part("Instructions", instructionListing(figures)),
  ];
  const others = [
    part("Loop analysis", figures.whyNoAnalysis ? [element("p", { class: "quiet" }, figures.whyNoAnalysis)] : (figures.analyses ?? []).map((items) => facts(items))),
    part("Loops that call it", callList(figures.callingLoops, reveal)),
    part("Called from", callList(figures.callers, reveal)),
    part("Calls", callList(figures.callees, reveal)),
    part("Time per thread", threadList(figures.threads)),
    part("Over time", timeline.length ? [timelineBars(timeline, largest(timeline), run), timeAxis(run)] : []),
  ];
  byId("details").replaceChildren(
    element("h2", {}, details.title),
    ...(figures.verdict ? [facts(figures.verdict, "verdict")] : []),
    ...(figures.findings ?? []).map((items) => facts(items, "finding")),
    element("div", { class: "parts" }, facts([...coverage, ...details.facts]), workFacts(figures.work, toPoint)),
    element("div", { class: "parts" }, listings),
    element("div", { class: "parts" }, others),
  );
  for (const listing of byId("details").querySelectorAll(".listing")) {
    const hottest = listing.querySelector(".hottest");
    if (hottest) listing.scrollTop = hottest.offsetTop - listing.clientHeight / 2;
  }
}

function workFacts(items, toPoint) {
  if (!items) return null;
  const link = element("button", { type: "button", class: "link", click: toPoint }, "Show on the roofline");
  return facts(toPoint ? [...items, ["", link]] : items, "work");
}

function part(title, content) {
  return content.length ? element("div", {}, element("h3", {}, title), content) : null;
}

function facts(items, kind = null) {
  const pairs = items.flatMap(([label, text]) => [element("dt", {}, label), element("dd", {}, text)]);
  return element("dl", { class: kind }, pairs);
}

// Each line is its share, then its cells. The hottest line has the strongest colour.
function heatListing(lines, peak = largest(lines.map(([share]) => share))) {
  const rows = lines.map(([share, ...cells]) =>
    element(
      "tr",
      { style: `--heat: ${share / (peak || 1)}`, class: share && share === peak ? "hottest" : null },
      element("td", { class: "number" }, share ? `${share.toFixed(1)}%` : ""),
      cells,
    ),
  );
  return element("div", { class: "listing", tabindex: 0 }, element("table", {}, rows));
}

function aside(text) {
  return element("td", { class: "number quiet" }, String(text ?? ""));
}

function sourceListings({ lines = [], staleFiles = [] }) {
  const peak = largest(lines.map(([, , , share]) => share));
  return [...new Set(lines.map(([file]) => file))].flatMap((file) => {
    const own = lines.filter((line) => line[0] === file);
    const indent = Math.min(...own.map(([, , text]) => (text.trim() ? text.search(/\S/) : Infinity)));
    const stale = staleFiles.includes(file);
    return [
      element("p", { class: stale ? "warning" : "quiet" }, stale ? `${file} was edited after the build` : file),
      heatListing(own.map(([, line, text, share]) => [share, aside(line), element("td", {}, text.slice(indent))]), peak),
    ];
  });
}

function instructionListing({ instructions = [], thinned }) {
  if (!instructions.length) return [];
  const note = thinned ? "Only those with samples." : "A sample is charged to the instruction before it.";
  const lines = instructions.map(([address, line, text, share, marks]) => [
    share,
    aside(address),
    aside(line),
    element("td", {}, text, element("span", { class: "quiet" }, marks && `  ; ${marks}`)),
  ]);
  return [element("p", { class: "quiet" }, note), heatListing(lines)];
}

function shareTable(lines) {
  const rows = lines.map(([name, sharePct, text]) =>
    element("tr", {}, element("td", {}, name), element("td", { class: "bar", style: `--share: ${sharePct}%` }, text)),
  );
  return rows.length ? [element("table", { class: "shares" }, rows)] : [];
}

function callList(calls = [], reveal) {
  return shareTable(
    calls.map(([row, title, share]) => [
      element("button", { type: "button", class: "link", click: () => reveal(row) }, title),
      share,
      `${share.toFixed(2)}%`,
    ]),
  );
}

function threadList(threads = []) {
  const slowest = threads.toSorted((a, b) => b[1] - a[1]).slice(0, MOST_THREADS_SHOWN);
  const table = shareTable(slowest.map(([key, seconds]) => [key, (100 * seconds) / slowest[0][1], `${seconds.toFixed(3)} s`]));
  const more = threads.length - slowest.length;
  return more ? [...table, element("p", { class: "quiet" }, `and ${more} with less; the JSON export has all`)] : table;
}

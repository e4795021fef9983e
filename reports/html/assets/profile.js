// Joins the tree, the details and the graphs.

const table = JSON.parse(byId("table-data").textContent);
const runChoice = byId("run");
const tree = new Tree(table, showDetails);
let details = null;
let roofline = null;

function showDetails(row) {
  details ??= JSON.parse(byId("details-data").textContent);
  const toPoint = roofline?.points.has(row) ? () => roofline.focus(row) : null;
  drawDetails(details[row], runChoice.selectedIndex, table.runs[runChoice.selectedIndex], reveal, toPoint);
  roofline?.show(row);
}

function reveal(row) {
  tree.choose(tree.rows[row]);
  tree.view.focus();
}

function showRun() {
  const run = table.runs[runChoice.selectedIndex];
  byId("timeline-section").hidden = byId("flame-section").hidden = !run;
  if (!run) return;
  roofline = new Roofline(table.rooflines[runChoice.selectedIndex], (row) => tree.choose(tree.rows[row]), reveal);
  byId("roofline-run").textContent = table.runs.length > 1 ? ` in ${run.name}` : "";
  drawTimeline(run, reveal);
  new Flame(run, (row) => tree.rows[row]?.label ?? table.unfollowedName, (row) => tree.choose(tree.rows[row]));
  if (tree.chosen) showDetails(tree.chosen.id);
}

runChoice.append(...table.runs.map((run) => element("option", {}, run.name)));
runChoice.selectedIndex = table.runs.length - 1;
runChoice.addEventListener("change", showRun);
byId("run-choice").hidden = table.runs.length < 2;
byId("search").addEventListener("input", (event) => tree.search(event.target.value));
byId("search").addEventListener("keydown", (event) => {
  if ((event.key === "Enter" || event.key === "ArrowDown") && tree.visible.length) reveal(tree.visible[0].id);
});
byId("fold").addEventListener("click", () => tree.setAllOpen(false));
byId("unfold").addEventListener("click", () => tree.setAllOpen(true));
byId("details").addEventListener("keydown", (event) => event.key === "Escape" && tree.view.focus());
for (const id of ["tree", "details"]) {
  byId(id).addEventListener("keydown", (event) => {
    if (event.key.toLowerCase() === "r" && !(event.altKey || event.ctrlKey || event.metaKey)) roofline?.focus(tree.chosen?.id);
  });
}
for (const link of document.querySelectorAll("#python [data-row]")) link.addEventListener("click", () => reveal(Number(link.dataset.row)));
addEventListener("resize", () => tree.draw());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
showRun();
tree.choose(tree.rows[table.hotPath.at(-1)]);

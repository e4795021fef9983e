// The tree of rows. Only those in sight exist as elements, so its size does not slow the page.

const ROW_PX = 24;
const SPARE_ROWS = 12;
const [LEAST_NAME_EM, CHARACTER_EM] = [24, 0.56];
const COLUMN_WIDTHS = { text: "9em", bar: "7.6em", number: "7.1em", count: "5.6em", change: "9em" };

class Tree {
  constructor(data, onChoose) {
    this.onChoose = onChoose;
    this.columns = data.columns.map(([title, kind, meaning]) => ({ title, kind, meaning }));
    this.hot = new Set(data.hotPath);
    this.roots = [];
    this.rows = [];
    for (const [parentId, label, open, values] of data.rows) {
      const parent = this.rows[parentId] ?? null;
      const depth = parent ? parent.depth + 1 : 0;
      const row = { id: this.rows.length, parent, depth, label, open, values, children: [] };
      this.rows.push(row);
      (parent ? parent.children : this.roots).push(row);
    }
    this.found = null;
    this.chosen = null;
    this.view = byId("tree");
    this.body = byId("tree-body");
    const widths = this.columns.map((column) => COLUMN_WIDTHS[column.kind]);
    this.view.style.setProperty("--columns", [`minmax(clamp(min(${LEAST_NAME_EM}em, 60vw), 36vw, ${this.nameWidthEm()}em), 1fr)`, ...widths].join(" "));
    this.drawHead();
    this.view.addEventListener("scroll", () => this.draw());
    this.view.addEventListener("keydown", (event) => this.onKey(event));
    this.layOut();
  }

  // Room for the loops that are in sight at first, whose places and notes stand last in their names.
  nameWidthEm() {
    const loops = this.rows.filter((row) => row.parent?.open);
    return largest(loops.map((row) => 3 + row.depth * 1.2 + row.label.length * CHARACTER_EM));
  }

  drawHead() {
    const columns = [{ title: "Name", kind: "text", meaning: "Function or loop" }, ...this.columns];
    this.headers = columns.map(({ title, kind, meaning }, index) => {
      const click = () => this.sortBy(index - 1, kind);
      const button = element("button", { type: "button", title: meaning, click }, title);
      return element("div", { role: "columnheader", class: kind }, button);
    });
    byId("tree-head").replaceChildren(...this.headers);
  }

  // Siblings are sorted, so the nesting stays. Unknown values go last either way.
  sortBy(column, kind) {
    const header = this.headers[column + 1];
    const before = header.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : kind === "text";
    for (const other of this.headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const key = (row) => (column < 0 ? row.label : [row.values[column]].flat()[0]);
    const names = new Intl.Collator(undefined, { numeric: true });
    const compare = (first, second) => {
      const [a, b] = [key(first), key(second)];
      if (a === null || b === null) return (a === null) - (b === null) || first.id - second.id;
      const order = kind === "text" ? names.compare(a, b) : a - b;
      return (ascending ? order : -order) || first.id - second.id;
    };
    this.roots.sort(compare);
    for (const row of this.rows) row.children.sort(compare);
    this.layOut();
  }

  // A match is shown with the rows around it and inside it.
  search(text) {
    const wanted = text.trim().toLowerCase();
    this.found = wanted ? new Set() : null;
    const inMatch = new Set();
    for (const row of wanted ? this.rows : []) {
      const matches = `${row.label} ${row.values[0] ?? ""}`.toLowerCase().includes(wanted);
      if (!matches && !inMatch.has(row.parent)) continue;
      inMatch.add(row);
      this.found.add(row);
      for (let above = matches ? row.parent : null; above; above = above.parent) {
        this.found.add(above);
        above.open = true;
      }
    }
    this.view.scrollTop = 0;
    this.layOut();
  }

  setAllOpen(open) {
    for (const row of this.rows) row.open = open;
    this.layOut();
  }

  setOpen(row, open) {
    row.open = open;
    this.layOut();
  }

  layOut() {
    this.visible = [];
    const visit = (row) => {
      if (this.found && !this.found.has(row)) return;
      this.visible.push(row);
      if (row.open) row.children.forEach(visit);
    };
    this.roots.forEach(visit);
    this.body.style.height = `${this.visible.length * ROW_PX}px`;
    this.view.setAttribute("aria-rowcount", this.visible.length + 1);
    const [shown, all] = [this.visible, this.rows].map((rows) => rows.length.toLocaleString("en"));
    byId("count").textContent = `${shown} of ${all} rows`;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.view.scrollTop / ROW_PX) - SPARE_ROWS);
    const count = Math.ceil(innerHeight / ROW_PX) + 2 * SPARE_ROWS;
    const rows = this.visible.slice(first, first + count);
    this.body.replaceChildren(...rows.map((row, index) => this.rowElement(row, first + index)));
    if (rows.includes(this.chosen)) this.view.setAttribute("aria-activedescendant", `row-${this.chosen.id}`);
    else this.view.removeAttribute("aria-activedescendant");
  }

  rowElement(row, position) {
    const foldable = row.children.length > 0;
    const click = () => foldable && this.setOpen(row, !row.open);
    const mark = element("span", { class: "mark", click }, foldable ? (row.open ? "▼" : "►") : "○");
    const indent = `padding-left: ${row.depth * 1.2}em`;
    const attributes = {
      id: `row-${row.id}`,
      role: "row",
      class: this.hot.has(row.id) ? "hot" : null,
      style: `top: ${position * ROW_PX}px`,
      "aria-level": row.depth + 1,
      "aria-rowindex": position + 2,
      "aria-expanded": foldable ? row.open : null,
      "aria-selected": row === this.chosen,
      click: () => this.choose(row),
    };
    const name = element("div", { role: "gridcell", class: "name", style: indent, title: row.label }, mark, row.label);
    return element("div", attributes, name, this.columns.map(({ kind }, index) => cell(kind, row.values[index])));
  }

  choose(row) {
    if (!row) return;
    this.chosen = row;
    if (this.found && !this.found.has(row)) {
      byId("search").value = "";
      this.found = null;
    }
    for (let above = row.parent; above; above = above.parent) above.open = true;
    this.layOut();
    const top = this.visible.indexOf(row) * ROW_PX;
    const room = this.view.clientHeight - byId("tree-head").offsetHeight - ROW_PX;
    this.view.scrollTop = Math.min(top, Math.max(this.view.scrollTop, top - room));
    this.draw();
    this.onChoose(row.id);
  }

  onKey(event) {
    if (event.target !== this.view || event.altKey || event.ctrlKey || event.metaKey) return;
    const row = this.chosen;
    const at = this.visible.indexOf(row);
    const page = Math.floor(this.view.clientHeight / ROW_PX) - 2;
    const go = (index) => this.choose(this.visible[Math.max(0, Math.min(index, this.visible.length - 1))]);
    const isOpen = at >= 0 && row.open && row.children.length > 0;
    const action = {
      ArrowDown: () => go(at + 1),
      ArrowUp: () => go(at - 1),
      PageDown: () => go(at + page),
      PageUp: () => go(at - page),
      Home: () => go(0),
      End: () => go(Infinity),
      ArrowRight: () => (isOpen || at < 0 ? go(at + 1) : this.setOpen(row, true)),
      ArrowLeft: () => (isOpen ? this.setOpen(row, false) : this.choose(row?.parent)),
      Enter: () => byId("details").focus(),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

function cell(kind, value) {
  const attributes = { role: "gridcell", class: kind };
  if (value === null) return element("div", attributes);
  if (kind === "text") return element("div", { ...attributes, title: value }, value);
  const [number, text] = Array.isArray(value) ? value : [value, value.toFixed(kind === "count" ? 0 : 2)];
  if (kind === "change") attributes["data-verdict"] = text.split(" ").pop();
  if (kind === "bar") attributes.style = `--share: ${number}%`;
  return element("div", attributes, text);
}

// The flame graph, root at the top. Frames too narrow to see appear as one zooms in.

const FRAME_PX = 22;
const LEAST_WIDTH_PCT = 0.2;

class Flame {
  constructor(run, labelOf, onChoose) {
    this.onChoose = onChoose;
    this.root = { row: null, label: "all", parent: null, seconds: 0, children: [] };
    const frames = [];
    for (const [row, parent, seconds, python] of run.stacks) {
      const label = run.pythonFrames[python] ?? labelOf(row);
      frames.push({ row, label, isPython: python !== null, parent: frames[parent] ?? this.root, seconds, children: [] });
    }
    for (const frame of frames.reverse()) {
      frame.parent.seconds += frame.seconds;
      if (frame.seconds > 0) frame.parent.children.push(frame);
    }
    for (const frame of [this.root, ...frames]) frame.children.sort((a, b) => b.seconds - a.seconds);
    byId("flame-section").hidden = !this.root.seconds;
    this.zoom(this.root);
  }

  zoom(target) {
    this.buttons = new Map();
    const pending = [];
    for (let frame = target; frame; frame = frame.parent) pending.unshift({ frame, left: 0, width: 100 });
    pending.forEach((box, depth) => (box.depth = depth));
    const above = pending.length - 1;
    for (const { frame, left, width, depth } of pending) {
      this.buttons.set(frame, this.button(frame, left, width, depth, frame === target));
      let next = left;
      for (const child of depth < above ? [] : frame.children) {
        const share = (100 * child.seconds) / target.seconds;
        if (share >= LEAST_WIDTH_PCT) pending.push({ frame: child, left: next, width: share, depth: depth + 1 });
        next += share;
      }
    }
    byId("flame").style.height = `${(pending.at(-1).depth + 1) * FRAME_PX}px`;
    byId("flame").replaceChildren(...this.buttons.values());
  }

  button(frame, left, width, depth, isTarget) {
    const share = ((100 * frame.seconds) / this.root.seconds).toFixed(2);
    const attributes = {
      type: "button",
      class: frame.isPython ? "python" : frame.label.startsWith("Loop ") ? "loop" : null,
      tabindex: isTarget ? 0 : -1,
      title: `${frame.label}: ${share}%, ${frame.seconds.toFixed(3)} s`,
      style: `left: ${left}%; width: ${width}%; top: ${depth * FRAME_PX}px`,
      click: () => this.open(frame),
      keydown: (event) => this.onKey(event, frame),
    };
    return element("button", attributes, frame.label);
  }

  open(frame) {
    this.zoom(frame);
    if (frame.row !== null) this.onChoose(frame.row);
    this.buttons.get(frame).focus();
  }

  onKey(event, frame) {
    if (event.key === "Escape") return this.open(this.root);
    const siblings = frame.parent?.children ?? [];
    const at = siblings.indexOf(frame);
    const moves = { ArrowUp: frame.parent, ArrowDown: frame.children[0], ArrowLeft: siblings[at - 1], ArrowRight: siblings[at + 1] };
    if (!(event.key in moves)) return;
    event.preventDefault();
    this.buttons.get(moves[event.key])?.focus();
  }
}

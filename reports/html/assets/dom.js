// Everything is built from nodes and never from markup, so names and source text stay text.

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null && value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child !== null) node.append(child);
  return node;
}

function byId(id) {
  return document.getElementById(id);
}

function largest(values) {
  return values.reduce((most, value) => Math.max(most, value), 0);
}

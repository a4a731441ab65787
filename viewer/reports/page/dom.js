// Strings become text nodes here and nowhere become markup, since many are a job's own.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** `selector` is a tag and its classes, as in "td.number". Falsy children are skipped. */
export function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  return fill(node, attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function section(id, title, note, ...content) {
  return html("section", { id }, html("h2", {}, title), note && html("p.note", {}, note), content);
}

/** A frame that scrolls sideways, also by keyboard, if its content is too wide. */
export function scroller(label, content) {
  return html("div.card.scroller", { tabindex: 0, role: "group", "aria-label": label }, content);
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function codeLine(code) {
  return html(
    "span.code-line",
    {},
    html("span.where", { title: code.file }, code.where),
    code.line > 0 && code.function && html("span.muted", {}, ` in ${code.function}`),
    code.source && html("code", {}, code.source),
  );
}

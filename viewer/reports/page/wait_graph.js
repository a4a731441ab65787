import { html, svg } from "./dom.js";

const BOX_HEIGHT = 62;
const BOX_PITCH = BOX_HEIGHT + 34;
const MAX_GUTTER = 72;

// Waiters stand above those they wait for, wherever no cycle forbids it.
function waitersFirst(boxes) {
  const order = [];
  const seen = new Set();
  const visit = (index) => {
    if (seen.has(index)) return;
    seen.add(index);
    boxes[index].waitsFor.forEach(visit);
    order.unshift(index);
  };
  for (const index of boxes.keys()) visit(index);
  return order;
}

function arrow(path, x, y, degrees) {
  const transform = `translate(${x} ${y}) rotate(${degrees})`;
  return svg(
    "g",
    { class: "arrow" },
    svg("path", { d: path }),
    svg("polygon", { points: "0,0 -9,-4.5 -9,4.5", transform }),
  );
}

// To the next box an arrow goes straight down. The others go round by the left.
function edge(from, to, gutter) {
  if (to === from + 1) {
    const [x, end] = [gutter + 28, to * BOX_PITCH];
    const label = svg("text", { x: x + 14, y: end - 13 }, "waits for");
    return [arrow(`M${x} ${from * BOX_PITCH + BOX_HEIGHT}V${end - 8}`, x, end, 90), label];
  }
  const start = from * BOX_PITCH + BOX_HEIGHT * 0.68;
  const end = to * BOX_PITCH + BOX_HEIGHT * 0.32;
  const x = Math.max(2, gutter - 18 - 9 * Math.abs(to - from));
  const turn = Math.sign(end - start) * 8;
  const path = `M${gutter} ${start}H${x + 8}q-8 0 -8 ${turn}V${end - turn}q0 ${turn} 8 ${turn}`;
  return arrow(`${path}H${gutter - 8}`, gutter, end, 0);
}

function waitBox(box, boxes) {
  const awaited = box.waitsFor.map((index) => boxes[index].ranks).join(" and ");
  const node = html(
    `li.box.${box.culprit ? "culprit" : ""}`,
    { title: `${box.ranks} ${box.doing} ${box.where}` },
    html("div", {}, html("strong", {}, box.ranks), html("span.where", {}, box.where)),
    html("div.muted", {}, box.doing),
    awaited && html("span.for-readers", {}, `waits for ${awaited}`),
  );
  node.style.height = `${BOX_HEIGHT}px`;
  return node;
}

export function waitGraph(boxes) {
  const order = waitersFirst(boxes);
  const edges = order.flatMap((index, row) =>
    boxes[index].waitsFor.map((target) => [row, order.indexOf(target)]),
  );
  const reach = Math.max(
    0,
    ...edges.map(([from, to]) => (to === from + 1 ? 0 : Math.abs(to - from))),
  );
  const gutter = reach === 0 ? 0 : Math.min(MAX_GUTTER, 20 + 9 * reach);
  const list = html(
    "ol",
    {},
    order.map((index) => waitBox(boxes[index], boxes)),
  );
  list.style.marginLeft = `${gutter}px`;
  list.style.rowGap = `${BOX_PITCH - BOX_HEIGHT}px`;
  const arrows = edges.map(([from, to]) => edge(from, to, gutter));
  return html("div.graph", {}, list, svg("svg", { "aria-hidden": true }, arrows));
}

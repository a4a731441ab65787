import { codeLine, html, scroller } from "./dom.js";

/** `extraCell` makes one more cell for the row of an index. */
export function overviewTable(label, { heads, rows, numberColumns, rest }, extraCell) {
  const shown = [...heads.keys()].filter((column) => rows.some((row) => row[column]));
  const styleOf = (column) => ((numberColumns >> column) & 1 ? "number" : "");
  const cell = (row, column) => {
    const text = /^\d+$/.test(row[column]) && styleOf(column) ? Number(row[column]) : row[column];
    const content = heads[column] === "source" ? html("code", {}, text) : text.toLocaleString("en");
    return html(`td.${styleOf(column)}`, {}, content);
  };
  const head = shown.map((column) =>
    html(`th.${styleOf(column)}`, { scope: "col" }, heads[column]),
  );
  const body = rows.map((row, index) =>
    html(
      "tr",
      {},
      shown.map((column) => cell(row, column)),
      extraCell?.(index),
    ),
  );
  const table = html(
    "table",
    {},
    html("thead", {}, html("tr", {}, head, extraCell && html("td"))),
    html("tbody", {}, body),
  );
  return [scroller(label, table), rest && html("p.note.rest", {}, rest)];
}

export function waitingTable(table) {
  return overviewTable("Ranks that were waited for", table, (index) => {
    const bar = html("div.bar");
    bar.style.width = `${(100 * table.amounts[index]) / table.amounts[0]}%`;
    return html("td.bars", {}, bar);
  });
}

// Frames that the same ranks share are one block, so the tree branches only where ranks part.
function stackBranch(node) {
  if (node.leftOut) return html("li.muted", {}, `Elsewhere: ${node.leftOut}`);
  const frames = [node];
  for (let last = node; last.children.length === 1 && last.children[0].count === node.count; ) {
    last = last.children[0];
    frames.push(last);
  }
  const { children } = frames.at(-1);
  return html(
    "li",
    {},
    html(
      "details",
      { open: "" },
      html("summary", {}, html(`span.ranks.${node.culprit ? "culprit" : ""}`, {}, node.ranks)),
      frames.map((frame) => html("div.frame", {}, codeLine(frame))),
      children.length > 0 && html("ul", {}, children.map(stackBranch)),
    ),
  );
}

export function stackTree(roots) {
  return html("ul.card.stacks", {}, roots.map(stackBranch));
}

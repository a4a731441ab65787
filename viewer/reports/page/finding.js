import { codeLine, html, scroller } from "./dom.js";
import { waitGraph } from "./wait_graph.js";

function alignedCell(cell, first, column) {
  if (!cell) return html("td.muted", {}, "no call");
  const isSame = first?.call === cell.call && first.where === cell.where;
  if (column > 0 && isSame) return html("td.muted", {}, "same");
  return html(
    `td.${column > 0 ? "differs" : ""}`,
    {},
    html("code", {}, cell.call),
    html("span.where", {}, cell.where),
  );
}

function alignedRow(row, index, rows) {
  const followsGap = index > 0 && row.call !== rows[index - 1].call + 1;
  return [
    followsGap && html("tr", {}, html("td.muted", { colspan: row.cells.length + 1 }, "…")),
    html(
      `tr.${row.marked ? "marked" : ""}`,
      {},
      html(
        "th.position",
        { scope: "row" },
        row.marked && html("span", { role: "img", "aria-label": "the ranks diverge at" }, "▶ "),
        String(row.call),
      ),
      row.cells.map((cell, column) => alignedCell(cell, row.cells[0], column)),
    ),
  ];
}

function alignedCalls({ columns, rows }) {
  const heads = columns.map(({ ranks, culprit }) =>
    html("th", { scope: "col" }, html(`span.ranks.${culprit ? "culprit" : ""}`, {}, ranks)),
  );
  const table = html(
    "table.aligned",
    {},
    html("thead", {}, html("tr", {}, html("th.position", { scope: "col" }, "call"), heads)),
    html("tbody", {}, rows.map(alignedRow)),
  );
  return scroller("Aligned calls", table);
}

function citedSite(site) {
  const labels = Object.entries(site.labels).map(([name, value]) =>
    html("code.label", {}, typeof value === "string" ? `${name}='${value}'` : `${name}=${value}`),
  );
  return html(
    "li",
    {},
    html("div.labels", {}, html("strong", {}, site.ranks), labels),
    codeLine(site),
    site.callers.map((caller) => html("div.caller", {}, "from ", codeLine(caller))),
  );
}

function whereabouts(place) {
  const process = `${place.several ? "first: " : ""}pid ${place.pid} on ${place.host}`;
  return html(
    "li",
    {},
    html(
      "div",
      {},
      html("strong", {}, `${place.ranks} ${place.several ? "are" : "is"} ${place.state} `),
      place.host && html("span.muted", {}, `(${process})`),
    ),
    place.stack.map((code) => html("div", {}, codeLine(code))),
    place.last_calls.map((call) => html("div.muted", {}, `recent call: ${call}`)),
  );
}

function logLine({ file, line, text }) {
  const where = html("span.where", {}, `${file}:${line}`);
  return html("li", {}, where, text && html("div.log-line", {}, html("code", {}, text)));
}

export function severityBadge(finding) {
  return html(`span.badge.${finding.severity}`, {}, `${finding.severity} · ${finding.kind}`);
}

export function remarksOn(finding) {
  return [
    finding.placement,
    finding.count > 1 && `${finding.count} times`,
    finding.attempt > 0 && `restart ${finding.attempt}`,
    finding.closed_at !== null && "the wait has ended",
  ].filter(Boolean);
}

/** All that follows a finding's summary. `heading` is the tag of its parts' titles. */
export function evidenceOf(finding, heading) {
  const part = (title, content, remark) =>
    html("div.part", {}, html(heading, {}, title, remark && html("small", {}, remark)), content);
  const list = (items) => html("ul.card.entries", {}, items);
  const { aligned, sites, graph } = finding;
  return [
    finding.decision &&
      html("div.decision", {}, "The ranks diverge at ", codeLine(finding.decision)),
    finding.decision?.values.length > 0 &&
      html("p", {}, `At that line, ${finding.decision.values.join("; ")}.`),
    finding.details.map((detail) => html("p", {}, detail)),
    finding.advice && html("p.advice", {}, finding.advice),
    finding.log_lines && part("In the log", list(finding.log_lines.map(logLine))),
    aligned && part("Aligned calls", alignedCalls(aligned), aligned.group_label),
    finding.whereabouts.length > 0 &&
      part("Where the absent ranks are", list(finding.whereabouts.map(whereabouts))),
    html(
      "div.pair",
      {},
      sites.length > 0 && part("Source", list(sites.map(citedSite))),
      graph.length > 0 && part("Who waits for whom", waitGraph(graph)),
    ),
  ];
}

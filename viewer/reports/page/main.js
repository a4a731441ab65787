import { counted, html, section } from "./dom.js";
import { evidenceOf, remarksOn, severityBadge } from "./finding.js";
import { overviewTable, stackTree, waitingTable } from "./overview.js";
import { slowdownSection, stepsSection } from "./steps.js";
import { Timeline } from "./timeline.js";

const data = JSON.parse(document.getElementById("data").textContent);
const cause = ["fault", "suspect"].includes(data.verdict) ? data.findings[0] : null;
const timeline = data.timeline?.bands.length > 0 ? new Timeline(data.timeline) : null;

function headline() {
  if (cause) return cause.summary;
  return data.verdict === "ok" ? `No fault in ${data.totals}` : "No collective was seen";
}

function verdictBadge() {
  if (data.verdict === "ok" && data.hasUnseen) return html("span.badge", {}, "partly checked");
  return html(`span.badge.${data.verdict}`, {}, data.verdict);
}

function opening() {
  const remarks = [
    ...(cause ? [...remarksOn(cause), data.totals] : []),
    data.job && `job ${data.job}`,
    data.redacted && "redacted",
  ];
  return html(
    "section",
    { id: "cause" },
    html(
      "div.status",
      {},
      cause ? severityBadge(cause) : verdictBadge(),
      html("span.muted", {}, remarks.filter(Boolean).join(" · ")),
    ),
    html(`h1.${headline().length > 140 ? "long" : ""}`, {}, headline()),
    data.whyUnknown && html("p", {}, data.whyUnknown),
    data.limitations.map((text) => html("p.limitation", {}, `Note: ${text}`)),
    cause && evidenceOf(cause, "h2"),
  );
}

function otherFindings() {
  const others = data.findings.slice(cause ? 1 : 0);
  const leftOut = data.findingCount - data.findings.length;
  const entries = others.map((finding) =>
    html(
      "details.card.finding",
      {},
      html("summary", {}, severityBadge(finding), " ", finding.summary),
      remarksOn(finding).length > 0 && html("p.muted", {}, remarksOn(finding).join(" · ")),
      evidenceOf(finding, "h3"),
    ),
  );
  const note = leftOut > 0 && `The text and JSON reports have ${counted(leftOut, "more finding")}.`;
  return (
    others.length + leftOut > 0 &&
    section("findings", cause ? "Other findings" : "Notes", note, entries)
  );
}

function timelineSection() {
  const { groupsLeftOut, bands } = data.timeline;
  const isFolded = bands.some((band) => band.lanes.some((lane) => lane.count > 1));
  const notes = [
    "Each rank's last calls, from entry to finish.",
    isFolded &&
      "Ranks whose last calls agree share a row, which shows the times of the first of them.",
    groupsLeftOut > 0 && `Not shown: ${counted(groupsLeftOut, "more group")}.`,
  ];
  return section("timeline", "Timeline", notes.filter(Boolean).join(" "), timeline.node);
}

function laterSections() {
  const stacksNote = "Where each rank was last seen, outermost frame first.";
  const waitingNote =
    "How long the other ranks waited while this rank did work that they did not have.";
  return [
    otherFindings(),
    data.slowdowns.length > 0 && slowdownSection(data.slowdowns),
    data.steps && stepsSection(data.steps),
    timeline && timelineSection(),
    data.stacks?.length > 0 && section("stacks", "Stacks", stacksNote, stackTree(data.stacks)),
    data.waitedFor.rows.length > 0 &&
      section("waiting", "Waited for", waitingNote, waitingTable(data.waitedFor)),
    data.groups.rows.length > 0 &&
      section(
        "traffic",
        "Traffic",
        "Calls and the bytes passed to them, summed over ranks.",
        overviewTable("Traffic by site", data.sites),
        overviewTable("Traffic by group", data.groups),
      ),
  ].filter(Boolean);
}

function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = html("button", { type: "button" }, "Dark");
  const setDark = (isDark) => {
    document.documentElement.classList.toggle("dark", isDark);
    button.setAttribute("aria-pressed", isDark);
    timeline?.draw();
  };
  button.addEventListener("click", () => setDark(button.getAttribute("aria-pressed") !== "true"));
  system.addEventListener("change", () => setDark(system.matches));
  setDark(system.matches);
  return button;
}

const sections = laterSections();
const links = sections.map((each) =>
  html("a", { href: `#${each.id}` }, each.firstChild.textContent),
);
document.title = `lockstep: ${headline()}`;
document.body.append(
  html(
    "header",
    {},
    html("a.brand", { href: "#cause" }, "lockstep"),
    html("nav", { "aria-label": "Sections" }, links),
    themeButton(),
  ),
  html("main", {}, opening(), sections),
);

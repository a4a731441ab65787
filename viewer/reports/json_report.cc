#include "viewer/reports/json_report.h"

#include "collector/views/overview.h"
#include "viewer/reports/json_values.h"
#include "viewer/reports/suspect_hosts.h"

namespace lockstep {
namespace {

constexpr int kSchema = 1;

double Seconds(Micros time) { return static_cast<double>(time) / kSecond; }

Json RanksJson(const Ranks& ranks) { return Each(ranks, LocalRank); }

Json SiteJson(const CitedSite& site) {
  Json json{{"ranks", RanksJson(site.ranks)}};
  json.update(CodeJson(site.code));
  Json& labels = json["labels"] = Json::object();
  for (const auto& [name, value] : site.labels) {
    labels[name] = std::visit([](const auto& held) { return Json(held); }, value);
  }
  json["callers"] = Each(site.callers, CodeJson);
  return json;
}

Json AlignedJson(const AlignedCalls& table) {
  const auto cell_json = [](const AlignedCalls::Cell& cell) {
    return cell.call.empty() ? Json() : Json{{"call", cell.call}, {"where", cell.where}};
  };
  const auto row_json = [&](const AlignedCalls::Row& row) {
    return Json{{"call", row.call}, {"marked", row.marked}, {"cells", Each(row.cells, cell_json)}};
  };
  return {{"group", table.group},
          {"group_label", table.group_label},
          {"columns", Each(table.columns, RanksJson)},
          {"rows", Each(table.rows, row_json)}};
}

Json StepJson(const WaitStep& step) {
  return {{"ranks", RanksJson(step.ranks)},
          {"call", step.call},
          {"where", step.where},
          {"group", step.group},
          {"group_label", step.group_label},
          {"waits_for", RanksJson(step.waits_for)}};
}

Json WhereaboutsJson(const Whereabouts& place) {
  return {{"ranks", RanksJson(place.ranks)},
          {"host", place.host},
          {"pid", place.pid},
          {"state", place.state},
          {"stack", Each(place.stack, CodeJson)},
          {"last_calls", place.last_calls}};
}

Json LogLineJson(const LogLine& line) {
  return {{"file", line.file}, {"line", line.line}, {"text", line.text}};
}

Json GroupJson(const Overview::GroupUse& group) {
  return {{"name", group.name},
          {"label", group.label},
          {"backend", group.backend},
          {"job", group.job},
          {"job_label", group.job_label},
          {"attempt", group.attempt},
          {"ranks", RanksJson(group.ranks)},
          {"calls", group.traffic.calls},
          {"bytes", group.traffic.bytes}};
}

Json SiteUseJson(const Overview::SiteUse& site) {
  Json json = CodeJson(site.code);
  json.update({{"operation", site.operation},
               {"calls", site.traffic.calls},
               {"bytes", site.traffic.bytes}});
  return json;
}

Json LatecomerJson(const Overview::Latecomer& late) {
  return {{"rank", LocalRank(late.rank)},
          {"world", WorldOf(late.rank) + 1},
          {"host", late.host},
          {"job", late.job},
          {"job_label", late.job_label},
          {"attempt", late.attempt},
          {"seconds", Seconds(late.kept_waiting)}};
}

Json DecisionJson(const Finding& finding) {
  if (!finding.decision) return {};
  Json json = CodeJson(*finding.decision);
  json["values"] = finding.decision_values;
  return json;
}

Json UncheckedJson(const UncheckedCalls& unchecked) {
  return {{"reason", unchecked.reason}, {"calls", unchecked.calls}};
}

Json UnseenJson(const UnseenCollectives& unseen) {
  return {{"library", unseen.library}, {"summary", unseen.summary}, {"advice", unseen.advice}};
}

Json SuspectJson(const SuspectHost& suspect) {
  return {{"host", suspect.host}, {"evidence", suspect.evidence}};
}

Json ReportJson(const Report& report) {
  return {{"schema", kSchema},
          {"verdict", NameOf(report.verdict)},
          {"ranks", report.ranks},
          {"collectives", report.collectives},
          {"findings", Each(report.findings, FindingJson)},
          {"suspect_hosts", Each(SuspectHostsOf(report), SuspectJson)},
          {"slowdowns", Each(report.slowdowns, SlowdownJson)},
          {"unchecked", Each(report.unchecked, UncheckedJson)},
          {"unseen", Each(report.unseen, UnseenJson)},
          {"limitations", report.limitations}};
}

}  // namespace

Json CodeJson(const CodeLine& code) {
  return {{"file", code.file},
          {"line", code.line},
          {"function", code.function},
          {"source", code.source}};
}

Json FindingJson(const Finding& finding) {
  Json json{
      {"id", finding.id},
      {"revision", finding.revision},
      {"kind", NameOf(finding.kind)},
      {"severity", NameOf(finding.severity)},
      {"grounds", NameOf(finding.grounds)},
      {"origin", NameOf(finding.origin)},
      {"origin_evidence", finding.origin_evidence},
      {"unread", finding.unread},
      {"job", finding.job},
      {"job_label", finding.job_label},
      {"attempt", finding.attempt},
      {"culprits", RanksJson(finding.culprits)},
      {"worlds", Each(finding.culprits, [](Rank rank) { return WorldOf(rank) + 1; })},
      {"hosts", finding.hosts},
      {"waiting", RanksJson(finding.waiting)},
      {"summary", finding.summary},
      {"step", finding.step ? Json(*finding.step) : Json()},
      {"last_trusted_step", finding.last_trusted_step ? Json(*finding.last_trusted_step) : Json()},
      {"test", finding.test.empty() ? Json() : Json(finding.test)},
      {"decision", DecisionJson(finding)},
      {"details", finding.details},
      {"advice", finding.advice},
      {"count", finding.count},
      {"sites", Each(finding.sites, SiteJson)},
      {"aligned", finding.aligned ? AlignedJson(*finding.aligned) : Json()},
      {"waits", Each(finding.waits, StepJson)},
      {"whereabouts", Each(finding.whereabouts, WhereaboutsJson)},
      {"began_at", Seconds(finding.began_at)},
      {"detected_at", Seconds(finding.detected_at)},
      {"closed_at", finding.closed_at ? Json(Seconds(*finding.closed_at)) : Json()},
      {"withdrawn", finding.withdrawn}};
  if (!finding.log_lines.empty()) json["log_lines"] = Each(finding.log_lines, LogLineJson);
  return json;
}

Json SlowdownJson(const Slowdown& slowdown) {
  return {{"summary", slowdown.summary},
          {"cause", NameOf(slowdown.cause)},
          {"job", slowdown.job},
          {"job_label", slowdown.job_label},
          {"attempt", slowdown.attempt},
          {"ranks", RanksJson(slowdown.ranks)},
          {"world", WorldOf(slowdown.ranks.front()) + 1},
          {"hosts", slowdown.hosts},
          {"sites", Each(slowdown.sites, SiteJson)},
          {"advice", slowdown.advice},
          {"lost_seconds", Seconds(slowdown.lost)},
          {"share", slowdown.share},
          {"steps", slowdown.steps},
          {"step_count", slowdown.step_count},
          {"last_step", slowdown.last_step},
          {"every", slowdown.every > 0 ? Json(slowdown.every) : Json()},
          {"began_after_seconds", Seconds(slowdown.began_after)},
          {"began_at", Seconds(slowdown.began_at)},
          {"goes_on", slowdown.goes_on}};
}

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

std::string JsonReport(const Report& report) { return Dump(ReportJson(report), 2) + "\n"; }

std::string JsonReport(const Report& report, const Overview& overview) {
  Json json = ReportJson(report);
  json["groups"] = Each(overview.groups, GroupJson);
  json["sites"] = Each(overview.sites, SiteUseJson);
  json["waited_for"] = Each(overview.waited_for, LatecomerJson);
  return Dump(json, 2) + "\n";
}

std::string JsonLine(const Finding& finding) { return Dump(FindingJson(finding)) + "\n"; }

std::string JsonString(std::string_view text) { return Dump(text); }

}  // namespace lockstep

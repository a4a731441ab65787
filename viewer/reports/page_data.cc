#include "viewer/reports/page_data.h"

#include <algorithm>
#include <map>

#include "collector/views/stack_tree.h"
#include "collector/views/wait_diagram.h"
#include "collector/wording/job_label.h"
#include "collector/wording/names.h"
#include "collector/wording/phrases.h"
#include "viewer/reports/call_lines.h"
#include "viewer/reports/json_values.h"
#include "viewer/reports/overview_text.h"
#include "viewer/reports/step_map.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

constexpr size_t kMaxTextBytes = 600;
constexpr size_t kFindingsBytes = 1'000'000;
constexpr size_t kStacksBytes = 500'000;
constexpr size_t kTimelineBytes = 2'000'000;
constexpr size_t kTimelineCalls = 40'000;
constexpr size_t kMaxBranches = 12;
constexpr size_t kMaxSites = 20;
constexpr size_t kMaxGroups = 8;
constexpr size_t kMaxRanksWaitedFor = 8;
constexpr size_t kMaxNotableRanks = 2;

// In the page, where "<" is escaped.
size_t BytesOf(const Json& json) {
  const std::string text = Dump(json);
  return text.size() + 5 * std::ranges::count(text, '<');
}

// Cuts long texts short, and shows control characters as the text report does.
void Tidy(Json& json) {
  if (json.is_structured()) {
    for (Json& child : json) Tidy(child);
  } else if (json.is_string()) {
    const std::string text = Printable(json.get_ref<const std::string&>());
    size_t end = std::min(text.size(), kMaxTextBytes);
    while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
    json = text.substr(0, end) + (end < text.size() ? "..." : "");
  }
}

Json PlaceJson(const CodeLine& code) {
  Json json = CodeJson(code);
  json["where"] = Where(code);
  return json;
}

// The JSON report's finding, with ranks by name rather than one by one.
Json PageFinding(const Finding& finding, const Analysis& analysis) {
  Json json = FindingJson(finding);
  for (const char* unused : {"culprits", "waiting", "waits"}) json.erase(unused);
  if (finding.decision) json["decision"].update(PlaceJson(*finding.decision));
  json["placement"] = Placement(finding, analysis.report, analysis.overview);
  for (size_t i = 0; i < finding.sites.size(); ++i) {
    const CitedSite& site = finding.sites[i];
    json["sites"][i].update({{"ranks", NameRanks(site.ranks)},
                             {"where", Where(site.code)},
                             {"callers", Each(site.callers, PlaceJson)}});
  }
  for (size_t i = 0; i < finding.whereabouts.size(); ++i) {
    const Whereabouts& place = finding.whereabouts[i];
    json["whereabouts"][i].update({{"ranks", NameRanks(place.ranks)},
                                   {"several", place.ranks.size() > 1},
                                   {"stack", Each(place.stack, PlaceJson)}});
  }
  if (finding.aligned) {
    json["aligned"]["columns"] = Each(finding.aligned->columns, [&](const Ranks& ranks) {
      return Json{{"ranks", NameRanks(ranks)},
                  {"culprit", !ranks.empty() && std::ranges::includes(finding.culprits, ranks)}};
    });
  }
  json["graph"] = Each(DiagramOf(finding), [](const WaitBox& box) {
    return Json{{"ranks", NameRanks(box.ranks)},
                {"doing", box.doing},
                {"where", box.where},
                {"culprit", box.has_culprit},
                {"waitsFor", box.waits_for}};
  });
  Tidy(json);
  return json;
}

Json FindingsJson(const Analysis& analysis) {
  Json findings = Json::array();
  size_t bytes = 0;
  for (const Finding& finding : analysis.report.findings) {
    Json json = PageFinding(finding, analysis);
    bytes += BytesOf(json);
    if (bytes > kFindingsBytes && !findings.empty()) break;
    findings.push_back(std::move(json));
  }
  return findings;
}

class StackWriter {
 public:
  StackWriter(const Ranks& culprits, const Redactor& redactor)
      : culprits_(culprits), redactor_(redactor) {}

  Json Write(std::vector<StackNode>& nodes) {
    // The culprits' branch must not be among those left out.
    std::stable_partition(nodes.begin(), nodes.end(),
                          [&](const StackNode& node) { return HasCulprit(node); });
    Json branches = Json::array();
    Ranks left_out;
    for (StackNode& node : nodes) {
      if (branches.size() == kMaxBranches || bytes_ > kStacksBytes) {
        left_out.insert(left_out.end(), node.ranks.begin(), node.ranks.end());
        continue;
      }
      redactor_.Apply(node.code);
      Json json = PlaceJson(node.code);
      json.update({{"ranks", NameRanks(node.ranks)},
                   {"count", node.ranks.size()},
                   {"culprit", std::ranges::includes(culprits_, node.ranks)}});
      Tidy(json);
      bytes_ += BytesOf(json);
      json["children"] = Write(node.children);
      branches.push_back(std::move(json));
    }
    if (!left_out.empty()) branches.push_back({{"leftOut", NameRanks(Sorted(left_out))}});
    return branches;
  }

 private:
  bool HasCulprit(const StackNode& node) const {
    return std::ranges::any_of(
        node.ranks, [&](Rank rank) { return std::ranges::binary_search(culprits_, rank); });
  }

  const Ranks& culprits_;
  const Redactor& redactor_;
  size_t bytes_ = 0;
};

// A call is [start, length, position, state, name, operands, labels, site, source]. Its last six
// are indices into "texts", and its times are microseconds.
class TimelineWriter {
 public:
  TimelineWriter(const Timeline& timeline, const Finding* cause, size_t calls_per_lane)
      : timeline_(timeline), cause_(cause), calls_per_lane_(calls_per_lane) {
    for (const Timeline::Band& band : timeline.bands) {
      for (const Timeline::Lane& lane : band.lanes) {
        if (!lane.calls.empty())
          origin_ = std::min(origin_, lane.offset_us + lane.calls[FirstShown(lane)].entered_us);
      }
    }
  }

  Json Write() {
    Json bands = Each(timeline_.bands, [&](const Timeline::Band& band) { return Write(band); });
    Json json{{"bands", std::move(bands)},
              {"texts", std::move(texts_)},
              {"groupsLeftOut", timeline_.groups_left_out}};
    Tidy(json);
    return json;
  }

 private:
  // The last calls, unless that would lose the one that the rank is stuck in.
  size_t FirstShown(const Timeline::Lane& lane) const {
    size_t stuck = lane.calls.size();
    while (stuck > 0 && lane.calls[stuck - 1].state == SeenCall::State::kPending) --stuck;
    const size_t end = std::min(lane.calls.size(), stuck + (calls_per_lane_ + 1) / 2);
    return end - std::min(end, calls_per_lane_);
  }

  size_t IndexOf(const std::string& text) {
    const auto [entry, added] = indices_.try_emplace(text, texts_.size());
    if (added) texts_.push_back(text);
    return entry->second;
  }

  // The position of the call at which the cause's ranks part, if that is in this group.
  uint64_t MarkedIn(const std::string& group) const {
    if (cause_ == nullptr || !cause_->aligned || cause_->aligned->group != group) return 0;
    const auto row = std::ranges::find(cause_->aligned->rows, true, &AlignedCalls::Row::marked);
    return row == cause_->aligned->rows.end() ? 0 : row->call;
  }

  Json Write(const Timeline::Band& band) {
    const std::string name = NameGroupInFull(GroupRef(*band.group));
    const uint64_t marked = MarkedIn(name);
    return {{"name", name},
            {"groupsAlike", band.groups_alike},
            {"ranksLeftOut", band.ranks_left_out},
            {"lanes", Each(band.lanes, [&](const auto& lane) { return Write(lane, marked); })}};
  }

  Json Write(const Timeline::Lane& lane, uint64_t marked) {
    Json calls = Json::array();
    Json marked_index;
    for (size_t i = FirstShown(lane); i < lane.calls.size() && calls.size() < calls_per_lane_;
         ++i) {
      const SeenCall& call = lane.calls[i];
      const CallFacts& facts = *call.facts;
      if (call.position + 1 == marked && call.sequence->channel->type == Channel::Type::kCollective)
        marked_index = calls.size();
      calls.push_back({lane.offset_us + call.entered_us - origin_, call.ended_us - call.entered_us,
                       call.position + 1, IndexOf(std::string(NameOf(call.state))),
                       IndexOf(facts.operation + (facts.key.empty() ? "" : " '" + facts.key + "'")),
                       IndexOf(NameOperands(call)), IndexOf(NameLabels(call)),
                       IndexOf(Where(facts.code)), IndexOf(facts.code.source)});
    }
    return {{"ranks", NameRanks(lane.ranks)},
            {"count", lane.ranks.size()},
            {"culprit", lane.has_culprit},
            {"marked", std::move(marked_index)},
            {"calls", std::move(calls)}};
  }

  const Timeline& timeline_;
  const Finding* const cause_;
  const size_t calls_per_lane_;
  Micros origin_ = INT64_MAX;
  std::map<std::string, size_t> indices_;
  Json texts_ = Json::array();
};

Json TimelineJson(const Timeline& timeline, const Finding* cause) {
  size_t lanes = 1;
  for (const Timeline::Band& band : timeline.bands) lanes += band.lanes.size();
  for (size_t calls_per_lane = kTimelineCalls / lanes;; calls_per_lane /= 2) {
    Json json = TimelineWriter(timeline, cause, calls_per_lane).Write();
    if (calls_per_lane <= 1 || BytesOf(json) <= kTimelineBytes) return json;
  }
}

Json TableJson(const OverviewTable& table) {
  return {{"heads", table.heads},
          {"rows", table.rows},
          {"numberColumns", table.number_columns},
          {"rest", table.rest}};
}

// That of the cause, or else the last to have formed.
const Attempt* AttemptShown(const Model& model, const Finding* cause) {
  if (cause != nullptr && cause->attempt_serial < model.attempts.size())
    return &model.attempts[cause->attempt_serial];
  const Attempt* shown = nullptr;
  for (const Attempt& attempt : model.attempts) {
    if (attempt.joined > 0) shown = &attempt;
  }
  return shown;
}

}  // namespace

std::string PageData(const Analysis& analysis, TimelineRecorder& recorder, Redactor& redactor) {
  const Report& report = analysis.report;
  const Overview& overview = analysis.overview;
  Json data{{"verdict", NameOf(report.verdict)},
            {"totals", Totals(report)},
            {"whyUnknown", report.verdict == Verdict::kUnknown ? WhyNothingWasSeen(report) : ""},
            {"redacted", redactor.enabled()},
            {"limitations", report.limitations},
            {"hasUnseen", !report.unseen.empty()},
            {"findingCount", report.findings.size()},
            {"groups", TableJson(GroupTable(overview, kMaxGroups))},
            {"sites", TableJson(SiteTable(overview, kMaxSites))},
            {"waitedFor", TableJson(WaitingTable(overview, kMaxRanksWaitedFor))}};
  for (size_t i = 0; i < std::min(overview.waited_for.size(), kMaxRanksWaitedFor); ++i)
    data["waitedFor"]["amounts"].push_back(overview.waited_for[i].kept_waiting);
  Tidy(data);
  data["findings"] = FindingsJson(analysis);
  data["slowdowns"] = PageSlowdowns(report);
  Tidy(data["slowdowns"]);

  const bool is_sound = report.verdict == Verdict::kOk || report.findings.empty();
  const Finding* cause = is_sound ? nullptr : &report.findings.front();
  const Attempt* attempt = AttemptShown(analysis.engine->model(), cause);
  if (attempt == nullptr) return Dump(data);
  if (!overview.has_several_jobs) data["job"] = JobLabel(*attempt, redactor);
  const Ranks culprits = cause == nullptr ? Ranks{} : cause->culprits;
  Ranks notable;
  for (const Overview::Latecomer& late : overview.waited_for) {
    if (late.attempt == attempt->number && late.job == redactor.Job(attempt->job) &&
        notable.size() < kMaxNotableRanks) {
      notable.push_back(late.rank);
    }
  }
  std::vector<StackNode> stacks = MergeStacks(*attempt);
  data["steps"] = StepMapJson(*attempt, report, redactor);
  data["stacks"] = StackWriter(culprits, redactor).Write(stacks);
  data["timeline"] = TimelineJson(recorder.Conclude(*attempt, culprits, notable), cause);
  return Dump(data);
}

}  // namespace lockstep

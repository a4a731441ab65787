#include "viewer/reports/diff.h"

#include <fmt/format.h>

#include "collector/sources/replay.h"
#include "collector/views/run_diff.h"
#include "collector/wording/phrases.h"
#include "collector/wording/redactor.h"
#include "proto/format.h"
#include "proto/switches.h"
#include "viewer/exit_codes.h"
#include "viewer/reports/json_values.h"
#include "viewer/reports/output.h"
#include "viewer/reports/overview_text.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

constexpr std::array kRunNames{"A", "B"};
constexpr size_t kMaxChangesShown = 10;

struct ComparedRun {
  RunCalls calls;
  Report report;
};

ComparedRun ReadRun(const std::filesystem::path& path, Redactor& redactor) {
  RunRecorder recorder;
  Replayed replayed = Replay({path}, {}, &recorder);
  const Model& model = replayed.engine->model();
  for (const Process& process : model.processes) redactor.Host(process.host);
  for (const Attempt& attempt : model.attempts) redactor.Job(attempt.job);
  ComparedRun run{recorder.Conclude(model), std::move(replayed.report)};
  run.report.slowdowns = replayed.engine->Slowdowns(redactor);
  for (std::string& remark : run.report.limitations) remark = redactor.Remark(remark, {path});
  for (RunCalls::Description& description : run.calls.descriptions)
    redactor.Apply(description.code);
  for (auto& [id, place] : run.calls.places) redactor.Apply(place.code);
  return run;
}

class DiffWriter {
 public:
  DiffWriter(const std::array<ComparedRun, 2>& runs, const RunDiff& diff, Redactor& redactor)
      : runs_(runs), diff_(diff), redactor_(redactor) {}

  std::string AsText() {
    std::string text = FirstText() + TrafficText() + GroupsText() + TimeText();
    for (const Slowdown& slowdown : NewSlowdowns())
      text += fmt::format("lockstep: slow in B: {}\n", Printable(slowdown.summary));
    for (const std::string& limitation : Limitations())
      text += fmt::format("lockstep: note: {}\n", Printable(limitation));
    const auto totals = [&](size_t run) {
      return fmt::format("{} by {} in {}", Count(runs_[run].calls.calls, "call"),
                         Count(runs_[run].report.ranks, "rank"),
                         NameTime(runs_[run].calls.duration));
    };
    return text + fmt::format("lockstep: the calls {}: A has {}, and B has {}\n",
                              diff_.first ? "differ" : "are the same", totals(0), totals(1));
  }

  std::string AsJson() {
    const auto run_json = [](const ComparedRun& run) {
      return Json{{"ranks", run.report.ranks},
                  {"calls", run.calls.calls},
                  {"seconds", InSeconds(run.calls.duration)}};
    };
    const auto group_json = [](const RunCalls::GroupUse* group) {
      return Json{{"name", group->name}, {"ranks", group->ranks}, {"calls", group->calls}};
    };
    const auto traffic_json = [](const RunDiff::ChangedPlace& both) {
      Json json = PlaceJson(*both.place);
      json["a"] = {{"calls", both.calls[0]}, {"bytes", both.bytes[0]}};
      json["b"] = {{"calls", both.calls[1]}, {"bytes", both.bytes[1]}};
      return json;
    };
    const auto time_json = [](const RunDiff::SlowerPlace& slower) {
      Json json = PlaceJson(*slower.place);
      json.update({{"spent", slower.is_inside ? "inside" : "before"},
                   {"ranks", slower.ranks},
                   {"a_seconds", InSeconds(slower.time[0])},
                   {"b_seconds", InSeconds(slower.time[1])}});
      return json;
    };
    const Json json{{"schema", 1},
                    {"equal", !diff_.first},
                    {"a", run_json(runs_[0])},
                    {"b", run_json(runs_[1])},
                    {"first_difference", FirstJson()},
                    {"sites", Each(diff_.places, traffic_json)},
                    {"groups_gone", Each(diff_.groups_gone, group_json)},
                    {"groups_added", Each(diff_.groups_added, group_json)},
                    {"slower", Each(diff_.slower, time_json)},
                    {"slowdowns", Each(NewSlowdowns(), SlowdownJson)},
                    {"limitations", Limitations()}};
    return Dump(json, 2) + "\n";
  }

 private:
  static double InSeconds(Micros time) { return static_cast<double>(time) / kSecond; }

  static Json PlaceJson(const RunCalls::Place& place) {
    Json json = CodeJson(place.code);
    json["operation"] = place.operation;
    return json;
  }

  static bool HasStep(const RunDiff::Call& call) {
    return call.description->counter && call.step != Call::kTooLarge;
  }

  std::string Name(const RunCalls::Description& call) {
    return call.key ? call.arguments + " " + redactor_.Key(*call.key) : call.arguments;
  }

  // B's, unless A lost half as much for the same reason. An edit may have moved the line.
  std::vector<Slowdown> NewSlowdowns() const {
    const auto reason = [](const Slowdown& slowdown) {
      const CodeLine code = slowdown.sites.empty() ? CodeLine{} : slowdown.sites[0].code;
      return std::tuple(slowdown.cause, std::string(BaseName(code.file)), code.function);
    };
    std::vector<Slowdown> slowdowns = runs_[1].report.slowdowns;
    std::erase_if(slowdowns, [&](const Slowdown& in_b) {
      return std::ranges::any_of(runs_[0].report.slowdowns, [&](const Slowdown& in_a) {
        return reason(in_a) == reason(in_b) && 2 * in_a.lost >= in_b.lost;
      });
    });
    return slowdowns;
  }

  std::vector<std::string> Limitations() const {
    std::vector<std::string> all;
    if (diff_.uncompared > 0)
      all.push_back(Count(diff_.uncompared, "call") +
                    " could not be compared, since a trace lacks them");
    for (size_t run = 0; run < 2; ++run) {
      for (const std::string& limitation : runs_[run].report.limitations)
        all.push_back(fmt::format("in {}, {}", kRunNames[run], limitation));
    }
    return all;
  }

  Json FirstJson() {
    if (!diff_.first) return {};
    const auto call_json = [&](const RunDiff::Call& call) {
      if (call.description == nullptr) return Json();
      Json json{{"call", Name(*call.description)}};
      json.update(CodeJson(call.description->code));
      json["step"] = HasStep(call) && !redactor_.enabled() ? Json(call.step) : Json();
      return json;
    };
    return {{"ranks", diff_.first->ranks},
            {"channel", diff_.first->channel},
            {"position", diff_.first->position + 1},
            {"a", call_json(diff_.first->calls[0])},
            {"b", call_json(diff_.first->calls[1])}};
  }

  std::string FirstText() {
    if (!diff_.first) return "";
    std::vector<Row> rows;
    for (size_t run = 0; run < 2; ++run) {
      const RunDiff::Call& call = diff_.first->calls[run];
      if (call.description == nullptr) {
        rows.push_back({kRunNames[run], "no such call"});
        continue;
      }
      const RunCalls::Description& made = *call.description;
      const std::string step =
          HasStep(call) ? " (" + redactor_.Counter(*made.counter, call.step) + ")" : "";
      rows.push_back({kRunNames[run], Name(made) + step, Where(made.code), made.code.source});
    }
    return fmt::format("lockstep: the runs first differ at call {} of {}, on {}\n\n{}\n",
                       diff_.first->position + 1, Printable(diff_.first->channel),
                       NameRanks(diff_.first->ranks), Columns(std::move(rows), "  "));
  }

  // The rows after the first are cut short.
  static std::string Table(std::vector<Row> rows, unsigned right_aligned) {
    if (rows.size() == 1) return "";
    const size_t hidden = rows.size() - std::min(rows.size(), kMaxChangesShown + 1);
    rows.resize(rows.size() - hidden);
    return Columns(std::move(rows), "  ", right_aligned) +
           (hidden == 0 ? "\n" : fmt::format("  and {} more in --format json\n\n", hidden));
  }

  std::string TrafficText() const {
    std::vector<Row> rows{{"site", "operation", "calls in A", "in B", "bytes in A", "in B"}};
    for (const RunDiff::ChangedPlace& both : diff_.places) {
      rows.push_back({Where(both.place->code), both.place->operation, std::to_string(both.calls[0]),
                      std::to_string(both.calls[1]), NameBytes(both.bytes[0]),
                      NameBytes(both.bytes[1])});
    }
    return Table(std::move(rows), 0b111100);
  }

  std::string GroupsText() const {
    std::vector<Row> rows{{"only in", "group", "members", "calls"}};
    for (size_t run = 0; run < 2; ++run) {
      for (const RunCalls::GroupUse* group : run == 0 ? diff_.groups_gone : diff_.groups_added)
        rows.push_back(
            {kRunNames[run], group->name, NameRanks(group->ranks), std::to_string(group->calls)});
    }
    return Table(std::move(rows), 0b1000);
  }

  std::string TimeText() const {
    std::vector<Row> rows{{"B spends more time", "on", "in A", "in B"}};
    for (const RunDiff::SlowerPlace& slower : diff_.slower) {
      rows.push_back({fmt::format("{} the {} at {}", slower.is_inside ? "inside" : "before",
                                  slower.place->operation, Where(slower.place->code)),
                      NameRanks(slower.ranks), NameTime(slower.time[0]), NameTime(slower.time[1])});
    }
    return Table(std::move(rows), 0b1100);
  }

  const std::array<ComparedRun, 2>& runs_;
  const RunDiff& diff_;
  Redactor& redactor_;
};

}  // namespace

int Diff(const DiffOptions& options) {
  Output output(options.output, options.paths);
  Redactor redactor(options.redact);
  const std::array runs{ReadRun(options.paths[0], redactor), ReadRun(options.paths[1], redactor)};
  if (runs[0].calls.calls == 0 && runs[1].calls.calls == 0)
    throw InputError("neither run recorded any call; run `lockstep analyze` on each to see why");
  const RunDiff diff = CompareRuns(runs[0].calls, runs[1].calls);
  const bool is_json = options.format.empty()
                           ? Folded(options.output.value_or("").extension().string()) == ".json"
                           : options.format == "json";
  DiffWriter writer(runs, diff, redactor);
  output.Write(is_json ? writer.AsJson() : writer.AsText());
  return diff.first ? kExitFault : 0;
}

}  // namespace lockstep

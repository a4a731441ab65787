#include "collector/wording/writer.h"

#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

constexpr size_t kMaxSites = 6;
constexpr size_t kMaxCallers = 4;
constexpr size_t kMaxWhereabouts = 4;
constexpr size_t kMaxStackLines = 12;
constexpr uint32_t kInnermostShown = 3;

}  // namespace

CodeLine Writer::Code(const Frame& frame) const {
  CodeLine code = CodeOf(frame);
  redactor.Apply(code);
  return code;
}

void Writer::Cite(const Ranks& ranks, const Stack& stack) {
  if (!stack.site || stack.site->cited() == nullptr) return;
  const Site& site = *stack.site;
  CitedSite cited{ranks, Code(*site.cited()), redactor.Labels(stack.labels)};
  for (const uint32_t index : site.own) {
    const Frame& frame = *site.frames[index];
    if (index > site.cited_index && frame.origin == Frame::Origin::kUser &&
        cited.callers.size() < kMaxCallers) {
      cited.callers.push_back(Code(frame));
    }
  }
  for (CitedSite& old : finding.sites) {
    if (old.code != cited.code || old.callers != cited.callers) continue;
    if (old.labels == cited.labels) old.ranks = United(old.ranks, ranks);
    if (old.labels == cited.labels || old.ranks == ranks) return;
  }
  if (finding.sites.size() < kMaxSites) finding.sites.push_back(std::move(cited));
}

void Writer::Cite(const Ranks& ranks, const CallRef& call) {
  if (call.spec().handled_type.empty()) {
    cites_usual_call_ |= Without(ranks, handlers_) == ranks;
  } else if (!handling_ && Without(ranks, finding.culprits).empty()) {
    handling_ = call.call.spec;
    handlers_ = ranks;
  }
  if (call.is_recalled) return Cite(ranks, Stack{call.spec().site});
  Cite(ranks, Stack{call.spec().site, LabelsOf(call.spec().labels, call.call.counters)});
}

void Writer::Date(const When& when, size_t told) {
  if (!redactor.enabled()) finding.step = when.step;
  for (size_t i = 0; i + told < when.counters.size(); ++i) {
    const Label& counter = when.counters[i];
    if (counter.name != Secret("_"))
      counters.push_back(redactor.Counter(counter.name, counter.number));
  }
}

void Writer::Decide(const std::optional<Decision>& decision) {
  if (!decision) return;
  const Interned<Frame>& frame = decision->frame;
  const Branch& branch = decision->branch;
  for (const auto& [rank, value] : decision->values)
    finding.decision_values.push_back(
        fmt::format("{} on rank {}", redactor.Value(value), NumberOf(rank)));
  finding.decision =
      Code({frame->file, branch.line, branch.type == Branch::Type::kKey ? "" : frame->function, "",
            branch.source});
}

// A program that runs in an `except` on every rank says nothing by that.
void Writer::TellHandled() {
  if (!handling_ || !cites_usual_call_) return;
  const Interned<Site>& raised_at = handling_->handled_raised_at;
  Summary("; {} {} handling {}{}", NameRanks(handlers_), Agree(handlers_, "is", "are"),
          handling_->handled_type, raised_at ? ", raised at " + Where(*raised_at) : "");
  if (finding.advice != advice::kAgreeOnSignal) Advise(advice::kHandledException);
  if (!raised_at) return;
  if (finding.sites.size() == kMaxSites) finding.sites.pop_back();
  finding.sites.insert(finding.sites.begin(), {handlers_, Code(*raised_at->cited())});
}

void Writer::Conclude() {
  TellHandled();
  if (!counters.empty()) Summary(" ({})", fmt::join(counters, ", "));
}

// The innermost frames, which say what the thread is doing, and the job's own, which say why.
std::vector<CodeLine> Writer::StackLines(const Site& site) const {
  std::vector<CodeLine> lines;
  const bool has_python = !site.frames.empty() && site.frames.front()->module.empty();
  for (const auto& frame : site.frames) {
    if (!has_python || frame->module.empty()) continue;
    if (IsInterpreter(*frame) || lines.size() == kInnermostShown) break;
    if (!frame->function.empty()) lines.push_back(Code(*frame));
  }
  for (uint32_t i = 0; i < site.frames.size() && lines.size() < kMaxStackLines; ++i) {
    const Frame& frame = *site.frames[i];
    if (has_python && !frame.module.empty()) break;
    if (i < kInnermostShown || frame.origin != Frame::Origin::kRuntime)
      lines.push_back(Code(frame));
  }
  return lines;
}

void Writer::Locate(const Location& location) {
  const ProcessRef& process = location.process;
  Whereabouts place{{process.rank}, redactor.Host(process.host), process.pid, "alive"};
  if (location.stopped) place.state = "stopped by a signal or a debugger";
  if (const std::optional<ThreadStack>& thread = location.main_thread) {
    if (!thread->activity.empty() && !location.stopped)
      place.state = (thread->activity == "running" ? "" : "blocked in ") + thread->activity;
    place.stack = StackLines(*thread->stack.site);
  }
  for (const CallRef& call : location.last_calls) place.last_calls.push_back(NameAt(call));
  for (Whereabouts& old : finding.whereabouts) {
    if (old.state == place.state && old.stack == place.stack &&
        old.last_calls == place.last_calls) {
      old.ranks = United(old.ranks, place.ranks);
      return;
    }
  }
  if (finding.whereabouts.size() < kMaxWhereabouts) finding.whereabouts.push_back(std::move(place));
}

}  // namespace lockstep

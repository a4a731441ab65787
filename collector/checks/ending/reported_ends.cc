#include "collector/checks/ending/reported_ends.h"

#include <algorithm>

#include "collector/diagnosis/quotes.h"

namespace lockstep {
namespace {

// How well an end would explain the job's, best first.
enum class Standing {
  kCause,
  kUnexplained,  // It failed, and does not say why.
  kPerhapsCaught,
  kConsequence,
};

Standing StandingOf(const Process& process, const JobTestimony& job, bool has_failed_waits) {
  const Testimony& said = *process.testimony;
  if (!process.IsGone() || said.was_late) return Standing::kConsequence;
  if (process.exception) {
    if (OutsideSignalOf(process)) return Standing::kConsequence;
    // It is never heard of again, and the others then wait in vain.
    const bool was_missed = has_failed_waits && process.rank && !said.wait;
    return said.may_have_gone_on && !was_missed ? Standing::kPerhapsCaught : Standing::kCause;
  }
  if (said.wait || said.was_torn_down || process.end->exit_code == 0U)
    return Standing::kConsequence;
  if (const std::optional<uint32_t> signal = OutsideSignalOf(process))
    return job.interruption && signal != SIGKILL ? Standing::kConsequence : Standing::kCause;
  // Watchdogs abort, and Python exits with 1 after any exception, a victim's included.
  if (process.end->signal == SIGABRT) return Standing::kUnexplained;
  if (process.end->signal) return Standing::kCause;
  const bool is_telling = process.end->exit_code != 1U || has_failed_waits;
  return is_telling && !job.hides_ranks ? Standing::kCause : Standing::kUnexplained;
}

// Messages differ from rank to rank, and so may the line at which each runs out of memory.
bool EndedAlike(const Process& a, const Process& b) {
  if (a.exception && b.exception) return a.exception->type == b.exception->type;
  return !a.exception && !b.exception && MannerOfEnd(a) == MannerOfEnd(b);
}

Diagnosis DiagnoseFirstEnds(const Attempt& attempt, std::vector<const Process*> ended,
                            Standing standing) {
  constexpr size_t kEndsQuoted = 3;
  const JobTestimony& job = *attempt.testimony;
  std::ranges::stable_sort(ended, {}, [](const Process* each) { return each->testimony->order; });
  const Process& first = *ended.front();
  ReportedEnd evidence{.end = EndRef(first),
                       .host = first.host,
                       .may_have_gone_on = standing == Standing::kPerhapsCaught,
                       .is_unexplained = standing == Standing::kUnexplained,
                       .was_rerun = job.was_rerun};
  Ranks alike;
  std::vector<Quote> quotes;
  size_t quoted = 0;
  for (const Process* process : ended) {
    const bool is_alike = EndedAlike(first, *process);
    if (process->rank) (is_alike ? alike : evidence.later).push_back(*process->rank);
    if (!is_alike || quoted++ >= kEndsQuoted) continue;
    for (const Quote& quote : process->testimony->quotes) AddQuote(quotes, quote);
  }
  evidence.later = Sorted(std::move(evidence.later));

  const bool is_cause = standing == Standing::kCause;
  const bool is_error = standing != Standing::kPerhapsCaught && !job.was_rerun;
  Diagnosis diagnosis(Kind::kExited, is_error ? Severity::kError : Severity::kWarning,
                      evidence.may_have_gone_on ? Grounds::kInferred : Grounds::kProved,
                      is_cause ? Layer::kEvents : Layer::kAdvice, std::move(evidence));
  if (is_cause) diagnosis.culprits = Sorted(std::move(alike));
  diagnosis.quotes = std::move(quotes);
  diagnosis.order = is_cause ? -1 : 1;
  diagnosis.follows_any_error = !is_cause;
  if (job.has_records) diagnosis.concerns.processes = {first.id};
  for (const Process* process : attempt.processes)
    diagnosis.explains.processes.push_back(process->id);
  for (const Group& group : attempt.groups) diagnosis.explains.groups.push_back(group.serial);
  for (const Process* witness : job.witnesses) {
    const std::optional<FailedWait>& wait = witness->testimony->wait;
    if (!wait || !witness->rank || std::ranges::binary_search(diagnosis.culprits, *witness->rank))
      continue;
    if (diagnosis.waiting.empty()) AddQuote(diagnosis.quotes, wait->quote);
    diagnosis.waiting.push_back(*witness->rank);
  }
  diagnosis.waiting = Sorted(std::move(diagnosis.waiting));
  return diagnosis;
}

}  // namespace

Diagnoses DiagnoseReportedEnds(const CheckInput& input) {
  const JobTestimony& job = *input.attempt.testimony;
  const bool has_failed_waits = std::ranges::any_of(
      job.witnesses, [](const Process* each) { return each->testimony->wait.has_value(); });
  Standing best = Standing::kConsequence;
  std::vector<const Process*> ended;
  for (const Process* witness : job.witnesses) {
    const Standing standing = StandingOf(*witness, job, has_failed_waits);
    if (standing < best) ended.clear();
    best = std::min(best, standing);
    if (standing == best) ended.push_back(witness);
  }
  const bool has_other_trouble = has_failed_waits || job.unequal_sizes;
  if (best == Standing::kCause || (best != Standing::kConsequence && !has_other_trouble))
    return {DiagnoseFirstEnds(input.attempt, std::move(ended), best)};
  if (!job.interruption) return {};
  Diagnosis note(Kind::kInterrupted, Severity::kNote, Grounds::kProved, Layer::kAdvice,
                 ReportedInterruption{job.interrupted_by});
  note.quotes = {*job.interruption};
  note.follows_any_error = true;
  return {note};
}

}  // namespace lockstep

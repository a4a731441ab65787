// Holds back the calls of steps that only repeat the one before: see model/routine.h.
#include <algorithm>

#include "collector/sources/records/stream_reader.h"

namespace lockstep {

// False if the call is to be filed.
bool StreamReader::BeginDeferring(uint64_t call_id, bool repeats) {
  const JobRoutine& job = process()->attempt->routine;
  if (!repeats || !process()->routine.is_compared || job.phase != JobRoutine::Phase::kDeferring) {
    CatchUp();
    return false;
  }
  // All begin with one step, or those that began sooner would have more to file in the end.
  if (!steps_.has_begun_step() || process()->pace.round + 1 < job.first_round) return false;
  deferred_ = {steps_.step(), steps_.repeats(), steps_.value(), steps_.stride(), call_id};
  for (UsedSequence& used : used_) used.next = used.sequence->next;
  for (const KnownStep::Call& call : deferred_->step->calls)
    used_[*call.layout.used].is_read_while_deferring |= call.layout.counts_are_folded;
  used_[*deferred_->step->calls.front().layout.used].is_read_while_deferring = true;
  return true;
}

StreamReader::Deferred::OpenCall* StreamReader::FindDeferred(uint64_t call_id) {
  if (!deferred_) return nullptr;
  const auto found = std::ranges::find(deferred_->open, call_id, &Deferred::OpenCall::call_id);
  return found == deferred_->open.end() ? nullptr : &*found;
}

bool StreamReader::DeferOrCatchUp(const pb::Record& record) {
  switch (record.body_case()) {
    case pb::Record::kBlocked:
    case pb::Record::kStreamProgress: {
      Deferred::OpenCall* open =
          FindDeferred(std::max(record.blocked().sequence(), record.stream_progress().sequence()));
      if (open != nullptr) open->records.push_back(record);
      return open != nullptr;
    }
    case pb::Record::kFrame:
    case pb::Record::kSite:
    case pb::Record::kCallKind:
    case pb::Record::kStacks:
    case pb::Record::kHostEvidence:
    case pb::Record::kLimitation:
      return false;
    default:
      CatchUp();
      steps_.Break();
      return false;
  }
}

void StreamReader::TellOfDeferred() {
  if (!deferred_) return;
  Deferred& deferred = *deferred_;
  const uint64_t finished =
      deferred.open.empty() ? deferred.calls : deferred.open.front().call_id - deferred.first_call;
  facts_->HasDeferred(deferred.calls - std::exchange(deferred.calls_told, deferred.calls),
                      finished / deferred.step->calls.size());
}

// A wait that is shorter than a step may be part of the routine.
bool StreamReader::IsHeldUp() const {
  const Process& process = facts_->process();
  const Micros longest = std::max(thresholds::kShortestWait, step_length_us_);
  if (!process.pending.empty()) return process.AgeOf(process.pending.front()) >= longest;
  if (!deferred_ || deferred_->open.empty()) return false;
  const Deferred::OpenCall& oldest = deferred_->open.front();
  return process.now_us - std::max(oldest.entered_us, oldest.progress_us) >= longest;
}

Routine StreamReader::Describe(const KnownStep& step, uint64_t repeats, int64_t stride) {
  Routine routine{.calls = step.calls.size(), .stride = stride, .repeats = repeats};
  routine.parts.resize(used_.size());
  for (const KnownStep::Call& call : step.calls) {
    const Kind& kind = kinds_[call.kind];
    routine.parts[*kind.layout.used].sequence = kind.sequence;
    ++routine.parts[*kind.layout.used].calls;
    if (!kind.layout.step_counter) continue;
    const uint64_t source = kind.spec->counter_sources[*kind.layout.step_counter];
    if (std::ranges::count(routine.step_sources, source) == 0)
      routine.step_sources.push_back(source);
  }
  std::erase_if(routine.parts, [](const Routine::Part& part) { return part.calls == 0; });
  return routine;
}

std::optional<Routine> StreamReader::FindRoutine() {
  if (steps_.repeats() < thresholds::kRepeatsOfRoutine || IsHeldUp() ||
      process()->released_groups != released_groups_ || !process()->joins.empty()) {
    return std::nullopt;
  }
  return Describe(*steps_.step(), steps_.repeats(), steps_.stride());
}

void StreamReader::StateDeferred() {
  TellOfDeferred();
  const std::optional<Deferred> deferred = std::exchange(deferred_, std::nullopt);
  const uint64_t skipped = facts_->LeavesRoutine(
      deferred ? Describe(*deferred->step, deferred->repeats, deferred->stride) : Routine{});
  if (!deferred) return;

  const std::vector<KnownStep::Call>& calls = deferred->step->calls;
  auto open = deferred->open.begin();
  for (uint64_t index = skipped * calls.size(); index < deferred->calls; ++index) {
    const auto& [kind, layout, counters] = calls[index % calls.size()];
    const uint64_t call_id = deferred->first_call + index;
    const bool is_open = open != deferred->open.end() && open->call_id == call_id;
    EnteredCall entered =
        EnteredAs(kinds_[kind], call_id, is_open ? open->entered_us : folded_us_, counters, true);
    entered.call.AddToStep(deferred->first_value +
                           static_cast<int64_t>(index / calls.size()) * deferred->stride);
    facts_->HadMade(*kinds_[kind].sequence, entered, !is_open);
    if (!is_open) continue;
    facts_->Progresses(call_id, open->progress_us);
    for (const pb::Record& record : open++->records) State(record);
  }
}

}  // namespace lockstep

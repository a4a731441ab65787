#include "collector/facts/routines.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

using Phase = JobRoutine::Phase;

// Enters the process's routine in its channels. False if another member's does not fit it.
bool AddRoutine(const Routine& routine, std::vector<Channel*>& channels) {
  for (const auto& [sequence, calls] : routine.parts) {
    ChannelRoutine& shared = sequence->channel->routine;
    if (shared.members++ == 0) {
      channels.push_back(sequence->channel);
      shared = {calls, 1, 0, UINT64_MAX, shared.skipped_until};
    }
    if (shared.calls != calls || !sequence->IsExact()) return false;
    shared.from = std::max(shared.from, sequence->next - routine.repeats * calls);
    shared.reached = std::min(shared.reached, sequence->next);
  }
  return true;
}

// Every member that reports has made the calls of one whole step, and they agreed.
bool HasComparedStep(const Channel& channel, bool awaits_members) {
  const ChannelRoutine& routine = channel.routine;
  const auto reports = [&](const Sequence& sequence) {
    const Process* process = sequence.member->process;
    return process == nullptr ? awaits_members : process->routine.is_compared;
  };
  return routine.reached >= routine.from + routine.calls && !channel.divergence &&
         channel.imbalances.empty() &&
         (routine.members == channel.sequences.size() ||
          std::cmp_equal(routine.members, std::ranges::count_if(channel.sequences, reports)));
}

void SkipCalls(Sequence& sequence, const JobRoutine& job) {
  const ChannelRoutine& routine = sequence.channel->routine;
  const Process* process = sequence.member->process;
  const uint64_t steps = process == nullptr ? 0 : process->routine.steps;
  const uint64_t calls = steps * routine.calls;
  sequence.next += calls;
  sequence.kept_until += calls;
  sequence.kept_from =
      std::min(std::max(sequence.kept_from, routine.from) + calls, sequence.kept_until);
  if (steps < job.steps) sequence.kept_from = sequence.kept_until;
  for (Sequence::OwnCall& own : sequence.own) {
    own.position += calls;
    own.call.AddToStep(job.stride * static_cast<int64_t>(steps));
  }
  while (!sequence.own.empty() && sequence.own.front().position < sequence.kept_from)
    sequence.own.pop_front();
}

// The calls that the channel holds come again so many steps later, with only their counter risen.
void SkipCalls(Channel& channel, const JobRoutine& job) {
  ChannelRoutine& routine = channel.routine;
  if (const uint64_t calls = job.steps * routine.calls; calls > 0) {
    for (Sequence& sequence : channel.sequences) SkipCalls(sequence, job);
    channel.shared.DropBefore(routine.from);
    channel.shared.Shift(calls);
    for (Call& call : channel.shared) call.AddToStep(job.stride * static_cast<int64_t>(job.steps));
    channel.arrivals.DropBefore(routine.from);
    channel.arrivals.Shift(calls);
    for (Arrivals& arrivals : channel.arrivals) arrivals.after = {};
    channel.furthest += calls;
    channel.compared += calls;
    channel.settled = std::ranges::min_element(channel.sequences, {}, &Sequence::next)->next;
    routine.skipped_until = channel.shared.begin_position();
  }
  routine.calls = 0;
}

}  // namespace

void CompareRoutines(Attempt& attempt, Micros now,
                     const std::function<std::optional<Routine>(const Process&)>& routine_of) {
  JobRoutine& job = attempt.routine;
  job = {.next_try_at = now + thresholds::kRoutineTryInterval};
  std::vector<Channel*> channels;
  const auto fits = [&](Process* process) {
    process->routine = {};
    if (process->members.empty() || process->IsSilent(now)) return true;
    const std::optional<Routine> routine = routine_of(*process);
    if (!routine || (job.stride != 0 && job.stride != routine->stride)) return false;
    job.stride = routine->stride;
    job.next_try_at += thresholds::kRoutineTryIntervalPerProcess;
    job.first_round = std::max(job.first_round, process->pace.round + 1);
    process->routine.is_compared = true;
    return AddRoutine(*routine, channels);
  };
  // A rank that has never been heard from is waited for no longer than one that has fallen silent.
  const bool awaits_members = now - attempt.announced_at <= thresholds::kSilence;
  const bool may_defer = std::ranges::all_of(attempt.processes, fits) && !channels.empty() &&
                         std::ranges::all_of(channels, [&](const Channel* channel) {
                           return HasComparedStep(*channel, awaits_members);
                         });
  for (Channel* channel : channels) {
    channel->routine.members = 0;
    if (!may_defer) channel->routine.calls = 0;
  }
  if (may_defer) job.phase = Phase::kDeferring;
}

void EndDeferring(Attempt& attempt, const Process* cause, Micros now) {
  JobRoutine& job = attempt.routine;
  job.phase = Phase::kCatchingUp;
  // One that has fallen silent must not leave all others with so many more calls to file.
  std::optional<uint64_t> fewest;
  for (const Process* process : attempt.processes) {
    if (process->routine.is_compared && !process->IsSilent(now))
      fewest = std::min(fewest.value_or(UINT64_MAX), process->routine.steps);
  }
  job.steps = fewest.value_or(0);

  const auto queue = [&](Process* process) {
    if (process == nullptr || std::exchange(process->routine.must_catch_up, true)) return;
    process->routine.steps = std::min(process->routine.steps, job.steps);
    job.catching_up.push_back(process->id);
  };
  std::vector<Member*> members = cause == nullptr ? std::vector<Member*>() : cause->members;
  std::ranges::stable_sort(members, {},
                           [](const Member* member) { return member->group->members.size(); });
  for (const Member* own : members) {
    for (const Member& member : own->group->members) queue(member.process);
  }
  std::ranges::for_each(attempt.processes, queue);
}

uint64_t SkipSteps(Process& process, const Routine& routine) {
  for (const Member* member : process.members) {
    for (const Sequence* sequence : member->sequences) {
      if (sequence->channel->routine.calls > 0)
        SkipCalls(*sequence->channel, process.attempt->routine);
    }
  }
  process.routine.is_deferring = process.routine.must_catch_up = false;
  const uint64_t steps = process.routine.steps;
  const uint64_t calls = steps * routine.calls;
  if (calls == 0) return 0;

  for (const auto& [sequence, calls_per_step] : routine.parts) {
    sequence->last_launch += calls;
    if (sequence == process.last_launch.sequence)
      process.last_launch.position += steps * calls_per_step;
    for (const uint64_t source : routine.step_sources) {
      if (sequence->loop_watch)
        sequence->loop_watch->Advance(source, routine.stride * static_cast<int64_t>(steps));
    }
  }
  process.last_launch.launch += calls;
  process.last_launch.displaced = 0;
  while (process.recent.size() > routine.repeats * routine.calls) process.recent.pop_front();
  for (RecentCall& recent : process.recent) recent.call_id += calls;
  return steps;
}

}  // namespace lockstep

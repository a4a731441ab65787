#include "collector/checks/ending_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/checks/advice.h"
#include "collector/checks/describe.h"
#include "collector/checks/fate.h"
#include "collector/checks/story_text.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

std::string NameNeed(const Need& need) {
  if (need.own == nullptr) {
    return fmt::format("{} at {} for {} to form", Agree(need.waiting, "waits", "wait"),
                       Where(*need.join_stack.site), NameGroup(*need.group));
  }
  return fmt::format("{} in the {}", Agree(need.waiting, "waits", "wait"),
                     NameCallAt(*need.other->At(need.position)->spec, *need.other));
}

// The bucket after those that the last backward() reduced: from a peer that has launched it, or
// else from this rank's previous backward().
const CallSpec* FindUnreducedBucket(const Process& process, const std::optional<Need>& need) {
  if (need && need->own != nullptr && need->other->At(need->position)->spec->in_backward) {
    return need->other->At(need->position)->spec.get();
  }
  const size_t reduced = process.exception->calls_in_last_backward;
  auto call = process.recent.rbegin();
  for (size_t passed = 0; passed < reduced && call != process.recent.rend(); ++call) {
    if (call->spec->in_backward) ++passed;
  }
  const auto in_backward = [](const RecentCall& each) { return each.spec->in_backward; };
  const auto last = std::find_if(call, process.recent.rend(), in_backward);
  if (last == process.recent.rend()) return nullptr;
  // Steps with nothing between them run together, so the last bucket marks where one ends.
  const auto first = std::find_if(last + 1, process.recent.rend(), [&](const RecentCall& each) {
    return !each.spec->in_backward || each.spec->signature == last->spec->signature;
  });
  return reduced < static_cast<size_t>(first - last) ? (first - 1 - reduced)->spec.get() : nullptr;
}

// DDP's reducer raises these, but knows neither the line nor what the other ranks did.
void ExplainReducer(Finding& finding, const Process& process, const std::optional<Need>& need) {
  const Process::Exception& exception = *process.exception;
  const bool unused = exception.message.starts_with("Expected to have finished reduction");
  if (!unused && !exception.message.starts_with("Expected to mark a variable ready only once"))
    return;
  finding.advice = unused ? advice::kUnusedParameters : advice::kMarkedTwice;
  if (exception.last_backward.site->cited() == nullptr) return;

  std::string text =
      fmt::format("{} backward() at {} reduced {}", Agree(finding.culprits, "Its", "Their"),
                  Where(*exception.last_backward.site),
                  Count(exception.calls_in_last_backward, "gradient bucket"));
  const CallSpec* bucket = FindUnreducedBucket(process, need);
  if (bucket != nullptr || unused) {
    text += fmt::format("; bucket {}{} was never reduced", exception.calls_in_last_backward,
                        bucket == nullptr ? "" : " (" + NameTensor(*bucket) + ")");
  }
  finding.details.push_back(text + ".");
  Cite(finding, finding.culprits, exception.last_backward);
}

std::string_view AdviceFor(const Process& process) {
  if (process.exception) return advice::kException;
  if (!process.end || process.end->exit_code) return advice::kLeftEarly;
  const uint32_t signal = process.end->signal.value_or(SIGKILL);
  if (signal == SIGKILL) return advice::kKilled;
  return IsOutsideSignal(signal) ? advice::kSignalled : advice::kCrash;
}

// A rank that reaches the end of its program too soon may have skipped a call on the way.
bool TellAsSkip(Finding& finding, const Need& need, const std::string& ending) {
  if (need.own == nullptr || need.own->next != need.position ||
      need.own->channel->type != Channel::Type::kCollective) {
    return false;
  }
  const Dispute dispute{{need.waiting, need.other},
                        {finding.culprits, need.own},
                        need.position,
                        Align(*need.other, *need.own, need.position)};
  if (dispute.story.type != Story::Type::kSkipped) return false;
  Tell(finding, dispute);
  finding.details.push_back(fmt::format("{} then {}, while {} {}.",
                                        Agree(finding.culprits, "It", "They"), ending,
                                        NameRanks(need.waiting), NameNeed(need)));
  return true;
}

Finding TellVanished(Finding finding, const Process& process, const std::optional<Need>& need) {
  finding.summary =
      fmt::format("{} on {} vanished: the records stop, and other ranks lost their connections",
                  NameRanks(finding.culprits), process.host);
  finding.advice = advice::kVanished;
  finding.began_at = process.heard_at;
  if (need && need->own != nullptr) Cite(finding, need->waiting, *need->other->At(need->position));
  return finding;
}

}  // namespace

Finding TellEnding(const Ending& ending) {
  const Process& process = *ending.processes.front();
  const std::optional<Need>& need = ending.need;
  Finding finding{.kind = Kind::kExited};
  for (const Process* each : ending.processes) finding.culprits.push_back(each->rank.value_or(0));
  finding.culprits = Sorted(std::move(finding.culprits));
  if (need) finding.waiting = need->waiting;
  if (ending.vanished) return TellVanished(std::move(finding), process, need);
  finding.began_at = process.IsGone() ? process.gone_at() : ending.closed->closed->seen_at;

  std::string how = process.IsGone()
                        ? NameEnd(process)
                        : fmt::format("destroyed {} at {}", NameGroup(*ending.closed->group),
                                      Where(*ending.closed->closed->stack.site));
  if (finding.culprits.size() > 1 && how.starts_with("was ")) how.replace(0, 3, "were");
  const bool left_in_peace = !process.IsGone() || FateOf(process) == Fate::kCleanExit;
  if (left_in_peace && need && TellAsSkip(finding, *need, how)) return finding;

  finding.summary = fmt::format("{} {}", NameRanks(finding.culprits), how);
  finding.advice = AdviceFor(process);
  if (process.exception) Cite(finding, finding.culprits, process.exception->stack);
  if (need && process.exception) {
    finding.details.push_back(
        fmt::format("Meanwhile {} {}.", NameRanks(need->waiting), NameNeed(*need)));
  } else if (need) {
    finding.summary += fmt::format(" while {} {}", NameRanks(need->waiting), NameNeed(*need));
  }
  if (process.exception) ExplainReducer(finding, process, need);
  if (!process.joined()) finding.details.emplace_back("It had not yet joined any group.");
  if (need && need->own != nullptr) Cite(finding, need->waiting, *need->other->At(need->position));
  if (need && need->own == nullptr) Cite(finding, need->waiting, need->join_stack);
  if (process.exception) return finding;

  if (!process.recent.empty()) {
    const RecentCall& last = process.recent.back();
    finding.details.push_back(fmt::format("The last call of rank {} (pid {} on {}) was the {}.",
                                          process.rank.value_or(0), process.pid, process.host,
                                          NameCallAt(*last.spec, *last.track)));
    Cite(finding, finding.culprits, Stack{last.spec->site});
  }
  for (const Seat* seat : process.seats) {
    if (need && seat->closed && seat->group == need->group) {
      Cite(finding, finding.culprits, seat->closed->stack);
    }
  }
  return finding;
}

}  // namespace lockstep

// Wording for ranks that have ended, or whose GPU has.
#include "collector/checks/device_faults.h"
#include "collector/checks/endings.h"
#include "collector/wording/entries.h"

namespace lockstep {
namespace {

// "ranks 0,2 wait in the barrier at train.py:7"
std::string NameNeed(Writer& out, const Need& need) {
  const std::string who =
      fmt::format("{} {}", NameRanks(need.waiting), Agree(need.waiting, "waits", "wait"));
  if (need.call) return fmt::format("{} in the {}", who, out.NameAt(*need.call));
  return fmt::format("{} at {} for {} to form", who, Where(*need.join_stack.site),
                     NameGroup(need.group));
}

void CiteNeed(Writer& out, const std::optional<Need>& need) {
  if (need && need->call) out.Cite(need->waiting, *need->call);
  if (need && !need->call) out.Cite(need->waiting, need->join_stack);
}

// DDP's reducer raises these, but knows neither the line nor what the other ranks did.
void TellOfReducer(Writer& out, const Ending& ending) {
  const Process::Exception& exception = *ending.end->exception;
  const auto& [unused, bucket] = *ending.reducer;
  out.Advise(unused ? advice::kUnusedParameters : advice::kMarkedTwice);
  if (exception.last_backward.site->cited() == nullptr) return;
  const uint32_t reduced = exception.calls_in_last_backward;
  out.Detail("{} backward() at {} reduced {}{}.", Agree(ending.ranks, "Its", "Their"),
             Where(*exception.last_backward.site), Count(reduced, "gradient bucket"),
             bucket || unused ? fmt::format("; bucket {}{} was never reduced", reduced,
                                            bucket ? " (" + NameTensor(*bucket) + ")" : "")
                              : "");
  out.Cite(ending.ranks, exception.last_backward);
}

std::string_view AdviceFor(const std::optional<EndRef>& end) {
  if (end && end->exception) return advice::kException;
  if (!end || end->end->exit_code) return advice::kLeftEarly;
  const uint32_t signal = end->end->signal.value_or(SIGKILL);
  if (signal == SIGKILL) return advice::kKilled;
  return IsOutsideSignal(signal) ? advice::kSignalled : advice::kCrash;
}

void TellEnd(Writer& out, const Ending& ending) {
  const std::optional<Need>& need = ending.need;
  const std::string how = ending.end ? NameEnd(*ending.end, out.redactor, ending.ranks.size() > 1)
                                     : fmt::format("destroyed {} at {}", NameGroup(need->group),
                                                   Where(*ending.closed_at->site));
  if (ending.skipped) {
    Word(out, *ending.skipped);
    return out.Detail("{} then {}, while {}.", Agree(ending.ranks, "It", "They"), how,
                      NameNeed(out, *need));
  }
  out.Summary("{} {}", NameRanks(ending.ranks), how);
  out.Advise(AdviceFor(ending.end));
  out.Decide(ending.decision);
  const bool has_raised = ending.end && ending.end->exception;
  if (has_raised) out.Cite(ending.ranks, ending.end->exception->stack);
  if (has_raised && ending.ranks.size() == 1) out.Date(WhenOf(ending.end->exception->stack));
  if (need && out.counters.empty()) out.Date(need->when);
  if (ending.is_handled) {
    out.Detail(
        "The job may have printed no traceback, because an `except` or a `finally` destroyed {} at "
        "{}.",
        NameGroup(need->group), Where(*ending.closed_at->site));
  }
  if (need && has_raised) out.Detail("Meanwhile {}.", NameNeed(out, *need));
  if (need && !has_raised) out.Summary(" while {}", NameNeed(out, *need));
  if (ending.reducer) TellOfReducer(out, ending);
  if (!ending.had_joined) out.Detail("It had not yet joined any group.");
  CiteNeed(out, need);
  if (has_raised) return;
  if (ending.last_call) {
    out.Detail("The last call of rank {} ({}) was the {}.", NumberOf(ending.first.rank),
               out.Name(ending.first), out.NameAt(*ending.last_call));
    out.Cite(ending.ranks, *ending.last_call);
  }
  if (ending.closed_at) out.Cite(ending.ranks, *ending.closed_at);
}

}  // namespace

LOCKSTEP_WORDING(Ending, ending) {
  if (ending.has_vanished) {
    out.Summary("{} on {} vanished: no more records came, and other ranks lost their connections",
                NameRanks(ending.ranks), out.redactor.Host(ending.first.host));
    out.Advise(advice::kVanished);
    CiteNeed(out, ending.need);
  } else {
    TellEnd(out, ending);
  }
  if (ending.unrecorded.empty()) return;
  out.Advise("");
  out.Detail(
      "This may be only a consequence of another rank's failure. The cause may be {}, for which "
      "there are no records here.",
      NameRanks(ending.unrecorded));
}

LOCKSTEP_WORDING(JobInterrupted, interrupted) {
  out.Summary("the job was ended {}", interrupted.by_launcher ? "by its launcher" : "from outside");
  if (interrupted.signal != 0) out.Summary(" with {}", NameSignal(interrupted.signal));
}

LOCKSTEP_WORDING(FaultedDevice, device) {
  const Ranks& ranks = out.finding.culprits;
  const ProcessRef& process = device.location.process;
  out.Summary("the {} of {} faulted with CUDA error {}{}", Agree(ranks, "GPU", "GPUs"),
              NameRanks(ranks), device.fault.code,
              device.fault.name.empty() ? "" : " (" + device.fault.name + ")");
  if (device.need) out.Summary(" while {}", NameNeed(out, *device.need));
  out.Detail("Rank {} is {}{}.", NumberOf(process.rank), out.Name(process),
             device.fault.device ? fmt::format(", with device {}", *device.fault.device) : "");
  if (device.exception) out.Cite({process.rank}, device.exception->stack);
  CiteNeed(out, device.need);
  if (!device.location.last_calls.empty()) out.Cite(ranks, device.location.last_calls.back());
  out.Advise(advice::kDeviceFault);
}

}  // namespace lockstep

// Wording for what a job said of its own failure.
#include "collector/checks/ending/reported_ends.h"
#include "collector/checks/unranked_stacks.h"
#include "collector/checks/waiting/failed_waits.h"
#include "collector/model/frameworks.h"
#include "collector/wording/entries.h"

namespace lockstep {
namespace {

constexpr std::string_view kCollectMore =
    "Next time, keep the output of every rank and host, and run the job under `lockstep run`; or "
    "run `lockstep attach` while it hangs.";
constexpr std::string_view kLookAtSilentRank =
    "The other ranks only waited. Look at what the absent rank printed last: it was in a slow or "
    "stuck step, or on a branch without this call. `lockstep attach` shows its line while it "
    "hangs.";
constexpr std::string_view kLookAtPeerHost =
    "Look at that host, not at the ranks that report it. Check whether its processes died first, "
    "and check its network ports, cables and dmesg.";
constexpr std::string_view kAskAgain =
    "The counts also differ in a healthy job. While the job hangs, run `lockstep attach`, or run "
    "ncclras twice.";

void TellOfRerun(Writer& out, bool was_rerun) {
  if (was_rerun) out.Detail("This is only a warning because the job was started again afterwards.");
}

class FailedWaitTeller {
 public:
  FailedWaitTeller(Writer& out, const FailedWaits& waits)
      : out_(out), waits_(waits), culprits_(out.finding.culprits) {}

  void Tell() {
    TellReading();
    for (const Side& side : waits_.sides) out_.Cite(side.ranks, side.wait.stack);
    for (size_t i = told_; i < waits_.sides.size(); ++i)
      out_.Detail("Also, {}.", NameFailure(waits_.sides[i]));
    if (waits_.left_dumps) {
      out_.Detail(
          "PyTorch wrote Flight Recorder dumps, which say more than the log. Unless the job chose "
          "another place, they are ~/.cache/torch/comm_lib_trace_rank_N on each host. Give them to "
          "`lockstep analyze` together with the log, before another run overwrites them.");
    }
    TellOfRerun(out_, waits_.was_rerun);
  }

 private:
  using Side = FailedWaits::Side;
  using Failure = FailedWait::Failure;

  static std::string Who(const Side& side) {
    const size_t unnamed = side.processes - side.ranks.size();
    if (side.ranks.empty()) return unnamed == 1 ? "a rank" : Count(unnamed, "rank");
    return NameRanks(side.ranks) + (unnamed == 0 ? "" : fmt::format(" and {} more", unnamed));
  }

  static std::string At(const FailedWait& wait) {
    return wait.stack.site && wait.stack.site->cited() != nullptr ? " at " + Where(*wait.stack.site)
                                                                  : "";
  }

  static std::string OfGroup(const FailedWait& wait) {
    if (wait.group.empty()) return "";
    return " of group " + (wait.group == kDefaultGroupName ? "default" : wait.group);
  }

  // "the all_reduce at train.py:7 (call 12 of group default)"
  static std::string NameWait(const FailedWait& wait) {
    const std::string& operation = wait.signature.operation;
    if (wait.type == FailedWait::Type::kSetUp) {
      return (operation.empty() ? "the set-up of a group" : "the set-up for the " + operation) +
             At(wait);
    }
    const std::string name = (operation.empty() ? "a call" : "the " + operation) + At(wait);
    if (!wait.number) return name + OfGroup(wait);
    return fmt::format("{} ({} {}{})", name,
                       wait.type == FailedWait::Type::kMessage ? "message" : "call", *wait.number,
                       OfGroup(wait));
  }

  static std::string NameFailure(const Side& side) {
    const FailedWait& wait = side.wait;
    switch (wait.failure) {
      case Failure::kTimedOut:
        return fmt::format("{} timed out{} in {}", Who(side),
                           wait.waited > 0 ? " after " + NameDuration(wait.waited) : "",
                           NameWait(wait));
      case Failure::kLostPeer:
        return fmt::format("{} lost a connection in {}", Who(side), NameWait(wait));
      case Failure::kRefused:
        return fmt::format("{} found a mismatch between ranks in {}", Who(side), NameWait(wait));
      default:
        return fmt::format("the watchdog of {} got stuck, and named no call", Who(side));
    }
  }

  // Adds the first side to the summary, if there is one.
  void TellFirst(std::string_view before) {
    if (waits_.sides.empty()) return;
    out_.Summary("{}{}", before, NameFailure(waits_.sides.front()));
    told_ = 1;
  }

  void TellReading() {
    using enum FailedWaits::Reading;
    switch (waits_.reading) {
      case kLinkFault:
        return TellLinkFault();
      case kUnequalCalls:
        return TellUnequalCalls();
      case kUnequalTally:
        return TellTally();
      case kUndecided:
        return TellUndecided();
      case kUnequalSizes:
        out_.Summary("a rank received more data than it expected, a mismatch of the ranks' calls");
        TellFirst("; ");
        out_.Detail("The rank that notices this need not be the one whose call is wrong.");
        return out_.Advise(kCollectMore);
      case kUnanswering:
        out_.Summary("{} did not answer NCCL's status query",
                     culprits_.empty() ? "a process" : NameRanks(culprits_));
        TellFirst(", and ");
        return out_.Advise("It is dead, stopped or cut off. Look at its own output and its host.");
      case kNamedAbsent:
        out_.Summary("{} did not arrive", NameRanks(culprits_));
        TellFirst(", and ");
        if (waits_.sides.front().wait.type == FailedWait::Type::kSetUp)
          out_.Detail("It never got to this call, or the other ranks cannot reach it.");
        return out_.Advise(kLookAtSilentRank);
      case kBehind:
        out_.Summary("{} never made the call", NameRanks(waits_.unheard));
        TellFirst(", and ");
        if (!culprits_.empty()) return out_.Advise(kLookAtSilentRank);
        out_.Detail(
            "Most ranks never made this call, so the ranks that did make it may be the ones at "
            "fault.");
        return out_.Advise(advice::kConditionalCall);
      case kSilent:
        out_.Summary("{} probably did not arrive", NameRanks(culprits_));
        TellFirst(", and ");
        out_.Detail(
            "Every other rank gave up waiting, and {} reported no timeout. The launcher's \"Root "
            "Cause\" is only the first rank that it saw end.",
            NameRanks(culprits_));
        return out_.Advise(kLookAtSilentRank);
      case kLeft:
        out_.Summary("{} probably left early", NameRanks(culprits_));
        TellFirst(", and ");
        out_.Detail("The launcher did not see {} fail, and did not have to end {}.",
                    NameRanks(culprits_), Agree(culprits_, "it", "them"));
        return out_.Advise(advice::kLeftEarly);
    }
  }

  void TellLinkFault() {
    const Testimony::LinkFault& fault = *waits_.link_fault;
    std::string peer = out_.redactor.Host(fault.peer_address);
    if (!fault.peer_host.empty() && fault.peer_host != fault.peer_address)
      peer += " (" + out_.redactor.Host(fault.peer_host) + ")";
    out_.Summary("{} {} {}", waits_.reporters.empty() ? "a rank" : NameRanks(waits_.reporters),
                 fault.is_hardware ? "got network errors from" : "lost the connection to",
                 peer.empty() ? "a peer" : peer);
    TellFirst("; ");
    out_.Detail(
        "{}",
        fault.is_hardware
            ? "The fault is in that host or in its network link, so no rank is named."
            : "A process there ended first or cannot be reached. The log does not say which.");
    out_.Advise(kLookAtPeerHost);
  }

  void TellUnequalCalls() {
    const FailedWait& usual = waits_.sides[0].wait;
    const FailedWait& odd = waits_.sides[1].wait;
    const Difference difference = Compare(odd.signature, usual.signature);
    const auto name = [&](const FailedWait& wait) {
      const Signature& signature = wait.signature;
      std::string text = signature.operation;
      if (difference == Difference::kCount) text += " of " + Count(*signature.count, "element");
      if (difference == Difference::kDtype) text += " of " + signature.dtype;
      if (odd.number != usual.number && wait.number)
        text += fmt::format(" as call {}", *wait.number);
      return text + At(wait);
    };
    out_.Summary("{} called {}, where {} called {}", Who(waits_.sides[1]), name(odd),
                 Who(waits_.sides[0]), name(usual));
    if (usual.number && odd.number == usual.number)
      out_.Summary(" (call {}{})", *usual.number, OfGroup(usual));
    told_ = 2;
    if (culprits_.empty()) out_.Detail("Neither side is a clear minority, so no rank is named.");
    out_.Detail(
        "The log shows only one call for each rank, so the ranks may have diverged earlier. Run "
        "the job under `lockstep run` to see where.");
    out_.Advise(advice::ForDifference(difference));
  }

  void TellTally() {
    const Tally& tally = *waits_.tally;
    const auto who = [](const Tally::Side& side) {
      return side.ranks.empty() ? Count(side.members, "rank") : NameRanks(side.ranks);
    };
    const std::string noun = tally.operation.empty() ? "call" : tally.operation + " call";
    out_.Summary("{} had launched {}, and {} {}", who(tally.sides[0]),
                 Count(tally.sides[0].calls, noun), who(tally.sides[1]), tally.sides[1].calls);
    TellFirst("; ");
    out_.Detail("{}", tally.stood_still ? "The counts were the same when NCCL was asked again."
                                        : "That is not enough to blame a rank: output is cut off "
                                          "when a job is killed, and ranks "
                                          "run ahead of each other.");
    out_.Advise(culprits_.empty() ? kAskAgain : kLookAtSilentRank);
  }

  void TellUndecided() {
    const FailedWait& wait = waits_.sides.front().wait;
    TellFirst("");
    if (waits_.sides.size() > 1) {
      out_.Summary(", while {}", NameFailure(waits_.sides[1]));
      told_ = 2;
    }
    if (wait.arrived)
      out_.Summary(": {} of {} processes joined", wait.arrived->first, wait.arrived->second);
    out_.Summary("; the log does not show which rank is the cause");
    if (waits_.hides_ranks) {
      out_.Detail(
          "The output of some ranks was filtered out or folded into a count of repeats. Leave out "
          "--local-ranks-filter, and under Ray set RAY_DEDUP_LOGS=0.");
    } else if (!waits_.unheard.empty() && !wait.arrived) {
      out_.Detail(
          "The log shows no wait on {}. That is not enough for blame, because a launcher often "
          "ends ranks before they can report, and a log may be missing lines or hosts.",
          NameRanks(waits_.unheard));
    }
    if (wait.type == FailedWait::Type::kSetUp) return out_.Advise(advice::kNeverJoined);
    const bool is_one_call = waits_.sides.size() == 1 && wait.number;
    if (is_one_call && wait.number == 1U) {
      out_.Detail("This is the group's first call, so communication may never have worked. {}",
                  advice::kNeverForms);
    } else if (is_one_call && waits_.is_all_of_world) {
      out_.Detail(
          "Every rank was in this call. So the cause is the network, a GPU, or a difference that "
          "the "
          "log omits, such as the dtype, the root or the line.");
    }
    out_.Advise(kCollectMore);
  }

  Writer& out_;
  const FailedWaits& waits_;
  const Ranks& culprits_;
  size_t told_ = 0;  // Sides in the summary.
};

std::string_view AdviceOnReportedEnd(const EndRef& end) {
  if (end.exception) {
    const ExceptionMeaning meaning = MeaningOf(end.exception->type, end.exception->message);
    if (meaning == ExceptionMeaning::kUnusedParameters) return advice::kUnusedParameters;
    return meaning == ExceptionMeaning::kGradientMarkedTwice ? advice::kMarkedTwice
                                                             : advice::kException;
  }
  if (!end.end->signal) return "Look at what that rank printed last.";
  if (end.end->signal == SIGKILL) return advice::kKilled;
  return IsOutsideSignal(*end.end->signal) ? advice::kSignalled : advice::kCrash;
}

}  // namespace

LOCKSTEP_WORDING(FailedWaits, waits) { FailedWaitTeller(out, waits).Tell(); }

LOCKSTEP_WORDING(ReportedEnd, reported) {
  const Ranks& ranks = out.finding.culprits;
  const std::optional<Process::Exception>& exception = reported.end.exception;
  const std::string where = reported.host.empty() ? "" : " on " + out.redactor.Host(reported.host);
  out.Summary("{} ", ranks.empty() ? "a process" + where : NameRanks(ranks));
  if (exception && exception->stack.site->cited() == nullptr) {
    const std::string message = out.redactor.Headline(exception->message);
    out.Summary("failed with {}{}{}", exception->type, message.empty() ? "" : ": ", message);
  } else {
    out.Summary("{}", NameEnd(reported.end, out.redactor, ranks.size() > 1));
  }
  if (exception) out.Cite(ranks, exception->stack);
  if (!reported.later.empty())
    out.Detail("Later, {} failed in another way.", NameRanks(reported.later));
  out.Advise(AdviceOnReportedEnd(reported.end));
  if (reported.may_have_gone_on) {
    out.Detail("The log does not show that the job ended, so this may have been caught.");
    out.Advise("");
  } else if (reported.is_unexplained) {
    out.Detail(
        "The log does not say why. A rank that was only waiting for another can end in the same "
        "way, so no rank is blamed.");
    out.Advise(kCollectMore);
  } else if (ranks.empty()) {
    out.Detail("The log does not say which rank this was.");
  }
  TellOfRerun(out, reported.was_rerun);
}

LOCKSTEP_WORDING(UnrankedStacks, stacks) {
  constexpr size_t kPlacesInSummary = 3;
  for (size_t i = 0; i < stacks.places.size(); ++i) {
    const auto& [stack, pid, processes] = stacks.places[i];
    const std::string who =
        processes == 1 && pid != 0 ? fmt::format("pid {}", pid) : Count(processes, "process");
    if (i < kPlacesInSummary) {
      out.Summary("{}{} {} at {} in {}", i > 0 ? "; " : "", who, processes == 1 ? "is" : "are",
                  Where(*stack.site), stack.site->frames.front()->function);
    }
    out.Cite({}, stack);
  }
  out.Advise(
      "These dumps do not give their ranks. Name each file after its rank, as in rank3.txt, or run "
      "`lockstep attach`, which finds them.");
}

LOCKSTEP_WORDING(ReportedInterruption, interruption) {
  out.Summary("the job was ended from outside");
  if (interruption.signal != 0) out.Summary(" with {}", NameSignal(interruption.signal));
  out.Advise("If it hung before that, run `lockstep attach` next time, before you end it.");
}

}  // namespace lockstep

// Wording for ranks that wait.
#include "collector/checks/waiting/wait_evidence.h"
#include "collector/wording/entries.h"

namespace lockstep {
namespace {

class WaitTeller {
 public:
  WaitTeller(Writer& out, const Waiting& waiting)
      : out_(out), waiting_(waiting), first_(waiting.first), culprits_(out.finding.culprits) {}

  void Tell() {
    std::visit([&](const auto& cause) { TellCause(cause); }, waiting_.cause);
    for (const WaitRef& wait : waiting_.chain) AddStep(wait);
    if (out_.finding.waits.size() == 1) out_.finding.waits.clear();  // The summary has said it.
    out_.Date(first_.when);
    TellRemark();
    if (!waiting_.lasted) return;
    if (out_.finding.severity == Severity::kError)
      return out_.Detail("The wait ended after {}.", NameDuration(*waiting_.lasted));
    out_.finding.summary.clear();
    out_.Summary("{} waited {} at {}{}, then went on", NameRanks(out_.finding.waiting),
                 NameDuration(*waiting_.lasted), Where(SiteOf(first_)),
                 culprits_.empty() ? "" : " for " + NameRanks(culprits_));
    out_.Advise("");
  }

 private:
  static const Site& SiteOf(const WaitRef& wait) {
    return wait.call ? wait.call->site() : *wait.stack.site;
  }

  std::string NameWait(const WaitRef& wait) {
    if (wait.call) return out_.Name(*wait.call);
    const std::string closing = wait.closed_by.empty() ? "closing" : wait.closed_by;
    return (wait.type == Wait::Type::kJoin ? "set-up" : closing) + " of " + NameGroup(wait.group);
  }

  std::string NameWaitAt(const WaitRef& wait) {
    if (wait.call && wait.call->site().cited() == nullptr)
      return fmt::format("{} on {}", NameWait(wait), NameGroup(wait.group));
    return fmt::format("{} at {}", NameWait(wait), Where(SiteOf(wait)));
  }

  std::string NameWaiting(std::string_view for_whom = "") {
    const Ranks& ranks = first_.ranks;
    const std::string verb =
        waiting_.waited ? fmt::format("{} waited {}{}", Agree(ranks, "has", "have"),
                                      waiting_.was_watched && !first_.call ? "at least " : "",
                                      NameDuration(*waiting_.waited))
                        : std::string(Agree(ranks, "waits", "wait"));
    return fmt::format("{} {}{} in the {}", NameRanks(ranks), verb, for_whom, NameWaitAt(first_));
  }

  std::string Within() const {
    return waiting_.waited ? " in " + NameDuration(*waiting_.waited) : "";
  }

  void Cite(const WaitRef& wait) {
    if (wait.call) return out_.Cite(wait.ranks, *wait.call);
    out_.Cite(wait.ranks, wait.stack);
    out_.Cite(wait.ranks, wait.made_at);
  }

  void AddStep(const WaitRef& wait) {
    const WaitStep step{wait.ranks,
                        NameWait(wait),
                        SiteOf(wait).cited() != nullptr ? Where(SiteOf(wait)) : "-",
                        wait.call ? NameGroup(Unlabelled(wait.group)) : "",
                        wait.waits_for,
                        wait.call ? NameGroup(wait.group) : ""};
    // Forming one NCCL group can be two waits: PyTorch's, and NCCL's within it.
    if (std::ranges::count(out_.finding.waits, step) == 0) out_.finding.waits.push_back(step);
    Cite(wait);
  }

  void TellPosition() {
    if (first_.position)
      out_.Detail("This is call {} of {}.", *first_.position + 1, NameGroupInFull(first_.group));
  }

  static std::string_view AdviceOn(const Waiting::Cycle& cycle) {
    if (cycle.stores_differ) return advice::kOneStore;
    if (cycle.deviation && cycle.deviation->left_group) return advice::kForgottenGroup;
    if (cycle.has_close) return advice::kCloseOrder;
    if (cycle.has_unnamed_members) return advice::kJoinOrder;
    if (cycle.has_set_up) return advice::kNewGroup;
    return cycle.has_message ? advice::kSendFirst : advice::kGroupOrder;
  }

  void TellStores(const WaitRef& odd, const WaitRef& others) {
    out_.Summary("{} {} in the {} under ", NameRanks(odd.ranks), Agree(odd.ranks, "waits", "wait"),
                 NameWaitAt(odd));
    const auto [own, theirs] = std::ranges::mismatch(odd.store_prefixes, others.store_prefixes);
    if (own == odd.store_prefixes.end() || theirs == others.store_prefixes.end())
      return out_.Summary("another store prefix or address than {}", NameRanks(others.ranks));
    out_.Summary("the store prefix {}, and {} under {}", out_.redactor.Key(*own),
                 NameRanks(others.ranks), out_.redactor.Key(*theirs));
  }

  void TellCause(const Waiting::Cycle& cycle) {
    const auto& deviation = cycle.deviation;
    if (cycle.stores_differ) {
      TellStores(waiting_.chain.front(), cycle.needing);
    } else if (deviation && deviation->left_group) {
      out_.Summary("{} made the {} on group default, whose other members wait elsewhere",
                   NameRanks(deviation->ranks), out_.NameAt(deviation->made));
      out_.Detail("These ranks form {}, on which they made the {} before it.",
                  NameGroup(*deviation->left_group), out_.NameAt(deviation->usual));
      out_.Cite(deviation->ranks, deviation->made);
      out_.Cite(deviation->ranks, deviation->usual);
    } else if (deviation) {
      const Rank rank = deviation->ranks.front();
      if (deviation->made.site().path == deviation->usual.site().path &&
          deviation->made_on.serial != deviation->usual_on.serial) {
        out_.Summary("rank {} made the {} on {} where it usually uses {}", NumberOf(rank),
                     out_.NameAt(deviation->made), NameGroup(deviation->made_on),
                     NameGroup(deviation->usual_on));
      } else {
        out_.Summary("rank {} made the {} where it usually makes the {}", NumberOf(rank),
                     out_.NameAt(deviation->made), out_.NameAt(deviation->usual));
      }
      out_.Summary(", and now {} wait for each other", NameRanks(cycle.members));
      out_.Cite({rank}, deviation->made);
      out_.Cite({rank}, deviation->usual);
      if (deviation->ranks.size() > 1)
        out_.Detail("Each of {} made its calls in a different order than before.",
                    NameRanks(deviation->ranks));
    } else {
      out_.Summary("{} wait for each other: rank {} is in the {}, while {} {} it in the {}",
                   NameRanks(cycle.members), NumberOf(cycle.odd_rank),
                   NameWaitAt(waiting_.chain.front()), NameRanks(cycle.needing.ranks),
                   Agree(cycle.needing.ranks, "needs", "need"), NameWaitAt(cycle.needing));
    }
    if (cycle.length > waiting_.chain.size())
      out_.Detail("The cycle goes on for {}.",
                  Count(cycle.length - waiting_.chain.size(), "more wait"));
    for (const Location& location : cycle.locations) out_.Locate(location);
    if (cycle.has_unnamed_members) {
      out_.Detail(
          "lockstep cannot tell which processes these groups are waiting for, but every rank that "
          "could join one of them is waiting in another. The missing process could also be one "
          "that runs without lockstep.");
    }
    out_.Advise(AdviceOn(cycle));
  }

  void TellCause(const Waiting::Absent& absent) {
    if (absent.on_device) return TellBusyDevices(absent);
    const Ranks& ranks = culprits_.empty() ? absent.unseen : culprits_;
    std::string state = fmt::format("{} not arrived", Agree(ranks, "has", "have"));
    if (!waiting_.waited) {
      out_.Summary("{} {}, and {}", NameRanks(ranks), state, NameWaiting());
      return TellLastCalls(absent);
    }
    for (const Location& location : absent.locations) out_.Locate(location);
    const Location* first = absent.locations.empty() ? nullptr : &absent.locations.front();
    const bool has_stack = first != nullptr && first->main_thread;
    const bool stopped = first != nullptr && first->stopped;
    if (has_stack) out_.Cite(out_.finding.whereabouts.front().ranks, first->main_thread->stack);
    Cite(first_);
    const bool all_alike = out_.finding.whereabouts.size() == 1 && absent.unseen.empty();
    if (all_alike && (stopped || has_stack)) {
      // Short of an error, the rank may only be saving a checkpoint.
      const std::string at = out_.finding.severity == Severity::kError ? "stuck at " : "at ";
      state = fmt::format("{} {}", Agree(ranks, "is", "are"),
                          stopped ? "stopped" : at + Where(*first->main_thread->stack.site));
    }
    if (first == nullptr) state = fmt::format("of {} never joined", first_.group.size);
    out_.Summary("{} {}, and {}", NameRanks(ranks), state,
                 NameWaiting(first == nullptr ? "" : Agree(ranks, " for it", " for them")));
    if (!absent.unseen.empty())
      out_.Detail("No process was seen for {}.", NameRanks(absent.unseen));
    out_.Advise(stopped                  ? advice::kStopped
                : !absent.unseen.empty() ? advice::kNeverJoined
                : first_.is_set_up       ? advice::kSlowToJoin
                                         : advice::kStalled);
  }

  void TellLastCalls(const Waiting::Absent& absent) {
    constexpr size_t kMaxTold = 4;
    TellPosition();
    Cite(first_);
    for (size_t i = 0; i < std::min(absent.locations.size(), kMaxTold); ++i) {
      const Location& location = absent.locations[i];
      if (location.last_calls.empty()) continue;
      out_.Detail("The last call of rank {} was the {}.", NumberOf(location.process.rank),
                  out_.NameAt(location.last_calls.back()));
      out_.Cite({location.process.rank}, location.last_calls.back());
    }
    out_.Advise(advice::kAbsentFromDump);
  }

  void TellBusyDevices(const Waiting::Absent& absent) {
    if (culprits_.empty()) {
      out_.Summary("every member has queued the {}, and no GPU has reached it{}",
                   NameWaitAt(first_), Within());
    } else {
      out_.Summary("the {} of {} {} not reached the call, and {}", Agree(culprits_, "GPU", "GPUs"),
                   NameRanks(culprits_), Agree(culprits_, "has", "have"), NameWaiting());
      out_.Detail("The CPU has queued the call, but the GPU is still busy with earlier work.");
    }
    for (const Location& location : absent.locations) out_.Locate(location);
    Cite(first_);
    out_.Advise(advice::kBusyDevice);
  }

  void TellCause(const Waiting::LiveGraph& graph) {
    out_.Summary("{}, which waits for {} to be freed", NameWaiting(),
                 Count(graph.graphs, "CUDA graph"));
    Cite(first_);
    out_.Cite(culprits_, graph.captured_at);
    if (graph.captured_at.site->cited() != nullptr)
      out_.Detail("A graph captured a call of this group at {}.", Where(*graph.captured_at.site));
    out_.Advise(advice::kLiveGraph);
  }

  void TellCause(const Waiting::Unfinished& unfinished) {
    Cite(first_);
    if (!first_.call) {
      out_.Summary("every member has arrived, but {}", NameWaiting());
      return out_.Advise(first_.is_set_up ? advice::kNeverForms : "");
    }
    out_.Summary("{} the {}, and it {} not finished{}",
                 unfinished.all_started ? "every member's GPU has started" : "every member entered",
                 NameWaitAt(first_), waiting_.waited ? "has" : "had", Within());
    TellPosition();
    out_.Advise(advice::kTransport);
  }

  void TellCause(const Waiting::Lagging& lagging) {
    out_.Summary("{} {} not finished the {}{}, though the other members have", NameRanks(culprits_),
                 Agree(culprits_, "has", "have"), NameWaitAt(first_), Within());
    Cite(first_);
    if (!lagging.first.host.empty())
      out_.Detail("Rank {} is {}.", NumberOf(lagging.first.rank), out_.Name(lagging.first));
    out_.Advise(advice::kDevice);
  }

  void TellCause(const Waiting::Departed& departed) {
    out_.Summary("{} {}, and {}", NameRanks(culprits_),
                 departed.end ? NameEnd(*departed.end, out_.redactor, culprits_.size() > 1)
                              : "gave up " + NameGroup(first_.group),
                 NameWaiting());
    Cite(first_);
    out_.Advise(first_.type == Wait::Type::kClose ? advice::kCloseOrder : advice::kLeftEarly);
  }

  void TellCause(const Waiting::Unknown& unknown) {
    Cite(first_);
    out_.Summary("{}, and ", NameWaiting());
    if (!unknown.can_pair)
      return out_.Summary(
          "lockstep cannot tell for which rank, because it cannot match up the calls in that "
          "group");
    if (!waiting_.waited) {
      out_.Summary("no dump shows where {} {}", NameRanks(unknown.ranks),
                   Agree(unknown.ranks, "is", "are"));
      return out_.Advise(advice::kNoDump);
    }
    out_.Summary("records from {}{} are missing", NameRanks(unknown.ranks),
                 unknown.host.empty() ? "" : " on " + out_.redactor.Host(unknown.host));
    out_.Advise(waiting_.was_watched ? advice::kNoSnapshot : advice::kUnseen);
  }

  void TellRemark() {
    switch (waiting_.remark) {
      case Waiting::Remark::kTimedOut:
        return out_.Detail("The wait has passed {}.",
                           waiting_.waited ? "the job's own timeout" : "its time limit");
      case Waiting::Remark::kInterrupted:
        return out_.Detail("The job was interrupted during this wait.");
      case Waiting::Remark::kRecordsEnd:
        return out_.Detail("The recording ends while the ranks are still waiting.");
      case Waiting::Remark::kStandstill:
        return out_.Detail(
            "All other ranks are held up by this wait, with more calls queued behind it. The dumps "
            "list only pending calls, which suggests that the job was aborted.");
      case Waiting::Remark::kLengthUnknown:
        return out_.Detail(
            "Dumps do not say how long a wait has lasted. If the job was hung, this is the cause. "
            "If it was still running, this only shows where it was at that moment.");
      default:
        return;
    }
  }

  Writer& out_;
  const Waiting& waiting_;
  const WaitRef& first_;
  const Ranks& culprits_;
};

}  // namespace

LOCKSTEP_WORDING(Waiting, waiting) { WaitTeller(out, waiting).Tell(); }

}  // namespace lockstep

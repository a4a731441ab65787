#include "collector/checks/wait_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/checks/advice.h"
#include "collector/checks/cycle_blame.h"
#include "collector/checks/describe.h"
#include "collector/checks/fate.h"
#include "collector/model/roster.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

using Meeting = WaitGraph::Meeting;
using Wait = WaitGraph::Wait;

constexpr size_t kMaxLocated = 256;

bool IsSetUp(const Meeting& meeting) {
  return meeting.channel == nullptr || meeting.channel->type == Channel::Type::kControl;
}

class Teller {
 public:
  Teller(const Attempt& attempt, const WaitGraph& graph, const WaitCause& cause, Micros waited)
      : attempt_(attempt),
        graph_(graph),
        cause_(cause),
        meeting_(graph.meetings[cause.meetings.front()]),
        waiters_(RanksIn(meeting_)),
        waited_(NameDuration(waited)) {}

  Finding Tell() {
    switch (cause_.type) {
      case WaitCause::Type::kCycle:
        TellCycle();
        break;
      case WaitCause::Type::kAbsent:
        TellAbsent();
        break;
      case WaitCause::Type::kTransport:
        TellTransport();
        break;
      case WaitCause::Type::kDeparted:
        TellDeparted();
        break;
      case WaitCause::Type::kUnknown:
        TellUnknown();
        break;
    }
    for (const size_t index : cause_.held_up) {
      const Meeting& meeting = graph_.meetings[index];
      const Ranks ranks = RanksIn(meeting);
      std::ranges::set_difference(ranks, finding_.culprits, std::back_inserter(finding_.waiting));
      if (cause_.type != WaitCause::Type::kCycle && finding_.waits.size() < kMaxWaitSteps) {
        AddStep(meeting, Missing(meeting));
      }
    }
    if (finding_.waits.size() == 1) finding_.waits.clear();  // The summary has said it.
    finding_.waiting = Sorted(std::move(finding_.waiting));
    return std::move(finding_);
  }

 private:
  const Wait& FirstIn(const Meeting& meeting) const { return graph_.waits[meeting.waits.front()]; }

  Ranks RanksIn(const Meeting& meeting) const {
    Ranks ranks;
    for (const size_t wait : meeting.waits) ranks.push_back(graph_.waits[wait].seat->global);
    return Sorted(std::move(ranks));
  }

  static Ranks Missing(const Meeting& meeting) {
    Ranks ranks;
    for (const WaitGraph::Edge& edge : meeting.edges) ranks.push_back(edge.member->global);
    for (const WaitGraph::Absentee& absentee : meeting.absent)
      ranks.push_back(absentee.seat->global);
    for (const Seat* seat : meeting.unknown) ranks.push_back(seat->global);
    return Sorted(std::move(ranks));
  }

  static const Site& SiteOf(const Wait& wait) {
    return wait.call != nullptr ? *wait.call->call.spec->site : *wait.join->stack.site;
  }

  static std::string NameWait(const Wait& wait) {
    return wait.call != nullptr ? NameCall(*wait.call->call.spec, *wait.call->track)
                                : "set-up of " + NameGroup(*wait.seat->group);
  }

  static std::string NameWaitAt(const Wait& wait) {
    return fmt::format("{} at {}", NameWait(wait), Where(SiteOf(wait)));
  }

  void CiteWait(const Wait& wait, const Ranks& ranks) {
    if (wait.call != nullptr) return Cite(finding_, ranks, wait.call->call);
    Cite(finding_, ranks, wait.join->stack);
    Cite(finding_, ranks, wait.seat->made_at);
  }

  void AddStep(const Meeting& meeting, Ranks waits_for) {
    const Wait& wait = FirstIn(meeting);
    WaitStep step{RanksIn(meeting), NameWait(wait), Where(SiteOf(wait)),
                  wait.call != nullptr ? NameGroup(*meeting.group) : "", std::move(waits_for)};
    // Forming one NCCL group can be two meetings: PyTorch's, and NCCL's within it.
    if (std::ranges::count(finding_.waits, step) == 0) finding_.waits.push_back(std::move(step));
    CiteWait(wait, RanksIn(meeting));
  }

  std::string NameWaiting() const {
    return fmt::format("{} {} waited {} in the {}", NameRanks(waiters_),
                       Agree(waiters_, "has", "have"), waited_, NameWaitAt(FirstIn(meeting_)));
  }

  void TellCycle() {
    Ranks members;
    bool has_join = false;
    bool has_message = false;
    for (const size_t index : cause_.meetings) {
      const Meeting& meeting = graph_.meetings[index];
      const Ranks ranks = RanksIn(meeting);
      members.insert(members.end(), ranks.begin(), ranks.end());
      has_join |= IsSetUp(meeting);
      has_message |= meeting.channel != nullptr && meeting.channel->type == Channel::Type::kPair;
    }
    members = Sorted(std::move(members));
    const CycleBlame blame = BlameInCycle(graph_, cause_);
    finding_.culprits = blame.ranks.empty() ? members : blame.ranks;
    finding_.kind = has_join ? Kind::kInit : Kind::kDeadlock;
    finding_.advice = has_join      ? advice::kNewGroup
                      : has_message ? advice::kSendFirst
                                    : advice::kGroupOrder;

    // Start the round where a culprit waits instead of coming.
    const size_t length = cause_.cycle.size();
    const auto odd = std::ranges::find_if(cause_.cycle, [&](const WaitGraph::Edge& edge) {
      return std::ranges::binary_search(finding_.culprits, edge.member->global);
    });
    const size_t start = odd == cause_.cycle.end() ? 0 : odd - cause_.cycle.begin();
    const Wait& instead = graph_.waits[cause_.cycle[start].wait];
    const Meeting& needing = graph_.meetings[cause_.meetings[start]];
    finding_.summary = fmt::format(
        "{} wait for each other: rank {} is in the {}, while {} {} it in the {}",
        NameRanks(members), instead.seat->global, NameWaitAt(instead), NameRanks(RanksIn(needing)),
        Agree(RanksIn(needing), "needs", "need"), NameWaitAt(FirstIn(needing)));
    if (blame.made != nullptr) {
      finding_.summary = fmt::format(
          "rank {} made the {} where it usually makes the {}, and now {} wait for each other",
          blame.ranks.front(), NameCallAt(*blame.made->spec, *blame.made->track),
          NameCallAt(*blame.usual->spec, *blame.usual->track), NameRanks(members));
      Cite(finding_, {blame.ranks.front()}, Stack{blame.made->spec->site});
      Cite(finding_, {blame.ranks.front()}, Stack{blame.usual->spec->site});
      if (blame.ranks.size() > 1) {
        finding_.details.push_back(
            fmt::format("Each of {} left its usual order.", NameRanks(blame.ranks)));
      }
    }
    for (size_t i = 1; i <= std::min(length, kMaxWaitSteps); ++i) {
      const Meeting& meeting = graph_.meetings[cause_.meetings[(start + i) % length]];
      AddStep(meeting, Missing(meeting));
    }
    if (length > kMaxWaitSteps) {
      finding_.details.push_back(
          fmt::format("The cycle goes on for {}.", Count(length - kMaxWaitSteps, "more wait")));
    }
    if (cause_.certainty == WaitGraph::Certainty::kPossible) {
      for (const WaitGraph::Edge& edge : cause_.cycle)
        Locate(finding_, *graph_.waits[edge.wait].process);
    }
  }

  void TellAbsent() {
    std::vector<const Process*> seen;
    Ranks unseen;
    for (const size_t index : cause_.meetings) {
      for (const auto& [seat, process] : graph_.meetings[index].absent) {
        if (KnowsGlobalRank(attempt_, *seat)) finding_.culprits.push_back(seat->global);
        if (process == nullptr) unseen.push_back(seat->global);
        if (process != nullptr && seen.size() < kMaxLocated &&
            std::ranges::count(seen, process) == 0) {
          seen.push_back(process);
        }
      }
    }
    finding_.culprits = Sorted(std::move(finding_.culprits));
    unseen = Sorted(std::move(unseen));
    for (const Process* process : seen) Locate(finding_, *process);
    const ThreadStack* stack = seen.empty() || seen[0]->stopped ? nullptr : MainStack(*seen[0]);
    if (stack != nullptr) Cite(finding_, finding_.whereabouts.front().ranks, stack->stack);
    CiteWait(FirstIn(meeting_), waiters_);

    const Ranks& absent = finding_.culprits.empty() ? unseen : finding_.culprits;
    const bool stopped = !seen.empty() && seen[0]->stopped;
    const bool all_alike = finding_.whereabouts.size() == 1 && unseen.empty();
    std::string state = fmt::format("{} not arrived", Agree(absent, "has", "have"));
    if (all_alike && stopped) state = fmt::format("{} stopped", Agree(absent, "is", "are"));
    if (all_alike && stack != nullptr) {
      state = fmt::format("{} at {}", Agree(absent, "is", "are"), Where(*stack->stack.site));
    }
    if (seen.empty()) {
      state = fmt::format("of {} never joined", meeting_.group->seats.size());
    }
    finding_.kind = IsSetUp(meeting_) ? Kind::kInit : Kind::kStalled;
    finding_.summary = fmt::format("{} {}, and {}", NameRanks(absent), state, NameWaiting());
    finding_.advice = stopped             ? advice::kStopped
                      : !unseen.empty()   ? advice::kNeverJoined
                      : IsSetUp(meeting_) ? advice::kSlowToJoin
                                          : advice::kStalled;
    if (!unseen.empty()) {
      finding_.details.push_back(fmt::format("No process was seen for {}.", NameRanks(unseen)));
    }
  }

  void TellTransport() {
    const Wait& wait = FirstIn(meeting_);
    CiteWait(wait, waiters_);
    if (wait.call == nullptr) {
      finding_.kind = Kind::kInit;
      finding_.summary = fmt::format("every member has come, but {}", NameWaiting());
      finding_.advice = advice::kNeverForms;
      return;
    }
    finding_.kind = Kind::kTransport;
    const bool is_symmetric = meeting_.channel->type == Channel::Type::kCollective &&
                              !wait.call->call.spec->signature.root;
    if (!meeting_.finished_on_some || !is_symmetric) {
      finding_.summary = fmt::format("every member entered the {}, and it has not finished in {}",
                                     NameWaitAt(wait), waited_);
      finding_.details.push_back(fmt::format("This is call {} of {}.", meeting_.position + 1,
                                             NameGroupInFull(*meeting_.group)));
      finding_.advice = advice::kTransport;
      return;
    }
    finding_.culprits = waiters_;
    finding_.summary =
        fmt::format("{} {} not finished the {} in {}, though the other members have",
                    NameRanks(waiters_), Agree(waiters_, "has", "have"), NameWaitAt(wait), waited_);
    finding_.details.push_back(fmt::format("Rank {} is pid {} on {}.", wait.seat->global,
                                           wait.process->pid, wait.process->host));
    finding_.advice = advice::kDevice;
  }

  void TellDeparted() {
    for (const Process* process : meeting_.gone)
      finding_.culprits.push_back(process->rank.value_or(0));
    finding_.culprits = Sorted(std::move(finding_.culprits));
    const Process& first = *meeting_.gone.front();
    finding_.kind = Kind::kExited;
    finding_.summary = fmt::format(
        "{} {}, and {}", NameRanks(finding_.culprits),
        first.IsGone() ? NameEnd(first) : "gave up " + NameGroup(*meeting_.group), NameWaiting());
    finding_.advice = advice::kLeftEarly;
    CiteWait(FirstIn(meeting_), waiters_);
  }

  void TellUnknown() {
    finding_.kind = Kind::kStalled;
    CiteWait(FirstIn(meeting_), waiters_);
    if (meeting_.channel != nullptr ? !meeting_.channel->IsChecked()
                                    : !meeting_.group->IsChecked()) {
      finding_.summary = NameWaiting() + ", and the calls there cannot be paired to say for whom";
      return;
    }
    Ranks unknown;
    for (const Seat* seat : meeting_.unknown) unknown.push_back(seat->global);
    const Process* first = meeting_.unknown.empty() ? nullptr : meeting_.unknown.front()->process;
    const auto is_beside = [&](const Seat* seat) {
      return seat->process != nullptr && seat->process->host == first->host;
    };
    const bool on_one_other_host = first != nullptr &&
                                   first->host != FirstIn(meeting_).process->host &&
                                   std::ranges::all_of(meeting_.unknown, is_beside);
    finding_.summary = fmt::format("{}, and records from {}{} are missing", NameWaiting(),
                                   NameRanks(Sorted(std::move(unknown))),
                                   on_one_other_host ? " on " + first->host : "");
    finding_.advice = advice::kUnseen;
  }

  const Attempt& attempt_;
  const WaitGraph& graph_;
  const WaitCause& cause_;
  const Meeting& meeting_;
  const Ranks waiters_;
  const std::string waited_;
  Finding finding_;
};

}  // namespace

Finding TellWait(const Attempt& attempt, const WaitGraph& graph, const WaitCause& cause,
                 Micros waited) {
  return Teller(attempt, graph, cause, waited).Tell();
}

}  // namespace lockstep

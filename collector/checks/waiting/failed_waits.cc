#include "collector/checks/waiting/failed_waits.h"

#include <algorithm>
#include <map>
#include <set>

#include "collector/diagnosis/quotes.h"
#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

using Failure = FailedWait::Failure;
using Reading = FailedWaits::Reading;
using Witnesses = std::vector<const Process*>;

const FailedWait& FailedWaitOf(const Process* process) { return *process->testimony->wait; }

Ranks RanksOfWitnesses(const Witnesses& witnesses) {
  Ranks ranks;
  for (const Process* witness : witnesses) {
    if (witness->rank) ranks.push_back(*witness->rank);
  }
  return Sorted(std::move(ranks));
}

// Equal for the waits of one call of one group, as far as they tell.
uint64_t CallKeyOf(const FailedWait& wait) {
  if (wait.failure == Failure::kRefused) return 0;
  const bool has_site = !wait.number && wait.stack.site;
  return Mix(Mix(Mix(static_cast<uint64_t>(wait.type), wait.group), wait.number.value_or(0)),
             has_site ? wait.stack.site->path : 0);
}

uint64_t SideKeyOf(const FailedWait& wait) {
  const Signature& signature = wait.signature;
  const uint64_t call = Mix(Mix(CallKeyOf(wait), wait.number.value_or(0)), signature.operation);
  return Mix(Mix(call, signature.count.value_or(-1)), signature.dtype);
}

// The largest first.
std::vector<Witnesses> SortWitnesses(const Witnesses& all, uint64_t (*key_of)(const FailedWait&)) {
  std::vector<Witnesses> parts;
  std::map<uint64_t, size_t> index_of;
  for (const Process* witness : all) {
    const auto [entry, added] = index_of.try_emplace(key_of(FailedWaitOf(witness)), parts.size());
    if (added) parts.emplace_back();
    parts[entry->second].push_back(witness);
  }
  std::ranges::stable_sort(parts, std::greater{}, &Witnesses::size);
  return parts;
}

// Processes of different groups can give the same name and number, but then a rank recurs.
bool AreOfOneGroup(const Witnesses& call) {
  std::set<Rank> seen;
  return std::ranges::all_of(call, [&](const Process* witness) {
    const FailedWait& wait = FailedWaitOf(witness);
    const bool is_named = wait.group_name_is_shared || wait.failure == Failure::kRefused;
    return wait.group_rank && seen.insert(*wait.group_rank).second &&
           (is_named || witness->rank == wait.group_rank);
  });
}

// Members keep their order within a group, so a gap in its ranks shows where another one lies.
bool HasRoomFor(const Witnesses& call, Rank rank) {
  const auto place_of = [](const Process* member) {
    return std::pair<int64_t, int64_t>(*member->rank, *FailedWaitOf(member).group_rank);
  };
  std::pair<int64_t, int64_t> below(-1, -1);
  std::pair<int64_t, int64_t> above(INT64_MAX, -1);
  for (const Process* member : call) {
    if (!member->rank) return false;
    if (*member->rank < rank) below = std::max(below, place_of(member));
    if (*member->rank > rank) above = std::min(above, place_of(member));
  }
  return above.second > below.second + 1;
}

class WaitReader {
 public:
  explicit WaitReader(const Attempt& attempt) : attempt_(attempt), job_(*attempt.testimony) {
    for (const Process* witness : job_.witnesses) {
      const std::optional<FailedWait>& wait = witness->testimony->wait;
      if (!wait) continue;
      failed_.push_back(witness);
      if (wait->failure == Failure::kTimedOut) timed_out_.push_back(witness);
    }
    calls_ = SortWitnesses(timed_out_, CallKeyOf);
    for (Rank rank = 0; rank < job_.world_size; ++rank) {
      const Testimony* said = TestimonyOf(rank);
      if (said == nullptr || !said->wait) unheard_.push_back(rank);
    }
  }

  std::optional<Diagnosis> Read() {
    const bool is_decided = FindLinkFault(true) || FindUnanswering() || FindUnequalCalls() ||
                            FindUnequalSizes() || FindNamedAbsent() || FindBehind() ||
                            FindSilent() || FindLeft() || FindUnequalTally() ||
                            (!failed_.empty() && FindLinkFault(false));
    if (!is_decided && failed_.empty()) return std::nullopt;
    return Diagnose();
  }

 private:
  const Testimony* TestimonyOf(Rank rank) const {
    const Process* process = attempt_.ProcessOf(rank);
    return process == nullptr ? nullptr : process->testimony.get();
  }

  bool HasTimedOut(Rank rank) const {
    const Testimony* said = TestimonyOf(rank);
    return said != nullptr && said->wait && said->wait->failure == Failure::kTimedOut;
  }

  bool Conclude(Reading reading, Ranks culprits = {}) {
    found_.reading = reading;
    culprits_ = Sorted(std::move(culprits));
    return true;
  }

  // The reporters are not to blame, so the peer that most of them name is told, and no rank.
  bool FindLinkFault(bool is_hardware) {
    std::map<std::string_view, Witnesses> by_peer;
    for (const Process* witness : job_.witnesses) {
      const Testimony& said = *witness->testimony;
      if (said.link_fault && said.link_fault->is_hardware == is_hardware)
        by_peer[said.link_fault->peer_address].push_back(witness);
    }
    if (by_peer.empty() || (!is_hardware && !timed_out_.empty())) return false;
    const auto hosts_and_reports = [](const auto& entry) {
      std::set<std::string_view> hosts;
      for (const Process* witness : entry.second) hosts.insert(witness->host);
      return std::pair(hosts.size(), entry.second.size());
    };
    const Witnesses& reporters = std::ranges::max_element(by_peer, {}, hosts_and_reports)->second;
    found_.link_fault = reporters.front()->testimony->link_fault;
    found_.reporters = RanksOfWitnesses(reporters);
    for (size_t i = 0; i < std::min<size_t>(reporters.size(), 3); ++i)
      AddQuote(quotes_, reporters[i]->testimony->link_fault->quote);
    return Conclude(Reading::kLinkFault);
  }

  // One that gave up a wait has since been ended for that.
  bool FindUnanswering() {
    Witnesses absent;
    for (const Process* witness : job_.witnesses) {
      const Testimony& said = *witness->testimony;
      if (!said.unanswering || said.wait || said.was_late) continue;
      absent.push_back(witness);
      AddQuote(quotes_, *said.unanswering);
      is_proved_ |= said.is_given_up_for_dead;
    }
    return !absent.empty() && Conclude(Reading::kUnanswering, RanksOfWitnesses(absent));
  }

  bool FindUnequalCalls() {
    for (Witnesses& call : SortWitnesses(failed_, CallKeyOf)) {
      std::erase_if(call, [](const Process* witness) {
        const FailedWait& wait = FailedWaitOf(witness);
        return wait.signature.operation.empty() || wait.type != FailedWait::Type::kCollective ||
               (!wait.number && wait.failure != Failure::kRefused);
      });
      const std::vector<Witnesses> sides = SortWitnesses(call, SideKeyOf);
      if (sides.size() < 2 || !AreOfOneGroup(call)) continue;
      const FailedWait& usual = FailedWaitOf(sides.front().front());
      const auto differs = [&](const Witnesses& side) {
        const FailedWait& wait = FailedWaitOf(side.front());
        return IsFatal(Compare(wait.signature, usual.signature)) || wait.number != usual.number;
      };
      if (std::ranges::none_of(sides, differs)) continue;
      Witnesses odd;
      shown_ = {sides.front()};
      for (const Witnesses& side : sides) {
        if (!differs(side)) continue;
        shown_.push_back(side);
        odd.insert(odd.end(), side.begin(), side.end());
      }
      is_proved_ = true;
      return Conclude(Reading::kUnequalCalls,
                      IsOutvoted(odd, sides.front()) ? RanksOfWitnesses(odd) : Ranks{});
    }
    return false;
  }

  // The members that are not heard could all be on the smaller side.
  bool IsOutvoted(const Witnesses& odd, const Witnesses& usual) const {
    const FailedWait& first = FailedWaitOf(usual.front());
    const bool is_world = first.group.empty() || first.group == kDefaultGroupName;
    size_t members = is_world ? job_.world_size : 0;
    size_t votes = 0;
    for (const Witnesses* side : {&odd, &usual}) {
      for (const Process* witness : *side) {
        const FailedWait& wait = FailedWaitOf(witness);
        members = std::max<size_t>(members, *wait.group_rank + 1);
        if (side == &usual) votes += std::max(wait.repeats, 1U);
        // Lines that differ only in their numbers are folded together too.
        const bool is_same_operation = wait.signature.operation == first.signature.operation;
        if (side == &odd && (wait.repeats > 0 || (job_.hides_ranks && is_same_operation)))
          return false;
      }
    }
    return votes >= thresholds::kVotesPerOddCall * odd.size() && 2 * votes > members;
  }

  // The process that notices is only the one that got more than it expected.
  bool FindUnequalSizes() {
    if (!job_.unequal_sizes) return false;
    AddQuote(quotes_, *job_.unequal_sizes);
    is_proved_ = true;
    return Conclude(Reading::kUnequalSizes);
  }

  bool FindNamedAbsent() {
    std::set<Rank> named;
    Witnesses naming;
    for (const Process* witness : failed_) {
      const Ranks& awaited = FailedWaitOf(witness).awaited;
      if (!awaited.empty()) naming.push_back(witness);
      named.insert(awaited.begin(), awaited.end());
    }
    std::erase_if(named, [&](Rank rank) { return HasTimedOut(rank); });
    if (named.empty()) return false;
    shown_ = SortWitnesses(naming, SideKeyOf);
    return Conclude(Reading::kNamedAbsent, {named.begin(), named.end()});
  }

  static bool IsOfDefaultGroup(const Process* witness) {
    const FailedWait& wait = FailedWaitOf(witness);
    const auto& counters = witness->testimony->counters;
    if (!wait.number || wait.type != FailedWait::Type::kCollective) return false;
    if (!wait.group.empty()) return wait.group == kDefaultGroupName;
    return counters && std::cmp_equal(counters->completed + 1, *wait.number);
  }

  // The counters are the default group's, whichever group hung.
  bool FindBehind() {
    Witnesses waiting;
    std::ranges::copy_if(timed_out_, std::back_inserter(waiting), IsOfDefaultGroup);
    uint64_t earliest = UINT64_MAX;
    for (const Process* witness : waiting)
      earliest = std::min(earliest, *FailedWaitOf(witness).number);
    Witnesses behind;
    for (const Process* witness : job_.witnesses) {
      const auto& counters = witness->testimony->counters;
      if (!waiting.empty() && counters && counters->enqueued == counters->completed &&
          std::cmp_less(counters->enqueued, earliest) && witness->rank &&
          !HasTimedOut(*witness->rank)) {
        behind.push_back(witness);
      }
    }
    if (behind.empty()) return false;
    for (size_t i = 0; i < std::min<size_t>(behind.size(), 2); ++i)
      AddQuote(quotes_, behind[i]->testimony->counters->quote);
    shown_ = SortWitnesses(waiting, SideKeyOf);
    unheard_ = RanksOfWitnesses(behind);
    // Where most never made a call, the few may have made one too many.
    const bool are_few = 2 * behind.size() <= std::max<size_t>(job_.world_size, 2);
    return Conclude(Reading::kBehind, are_few ? unheard_ : Ranks{});
  }

  bool AreFew(const Ranks& ranks) const {
    return !ranks.empty() && !job_.hides_ranks &&
           ranks.size() <=
               std::max<size_t>(1, job_.world_size / thresholds::kRanksPerSilentSuspect);
  }

  // Its words would be here, had it said any, and nothing says that it made the call.
  bool IsTrulySilent(Rank rank) const {
    const Process* process = attempt_.ProcessOf(rank);
    if (process == nullptr || !process->testimony) return false;
    const Testimony& said = *process->testimony;
    const bool has_aborted = !said.wait && process->end && process->end->signal == SIGABRT;
    if (!said.counters) return said.wait || (said.is_accounted_for && !has_aborted);
    return std::ranges::none_of(calls_, [&](const Witnesses& call) {
      return IsOfDefaultGroup(call.front()) &&
             std::cmp_greater_equal(said.counters->enqueued, *FailedWaitOf(call.front()).number);
    });
  }

  // A root and the ranks near it can finish a broadcast and go on, so theirs is no silence.
  bool IsNeededIn(const Witnesses& call, Rank rank) const {
    const FailedWait& wait = FailedWaitOf(call.front());
    const std::string& operation = wait.signature.operation;
    if (wait.type != FailedWait::Type::kCollective ||
        (operation.empty() ? call.size() < 2 : !RulesOf(operation).needs_every_member)) {
      return false;
    }
    if (!wait.group_rank) return calls_.size() == 1;
    const auto has_own_rank = [](const Process* member) {
      return member->rank == FailedWaitOf(member).group_rank;
    };
    if (calls_.size() == 1 && std::ranges::all_of(call, has_own_rank)) return true;
    const auto is_same_group = [&](const Witnesses& other) {
      return &other != &call && FailedWaitOf(other.front()).group == wait.group;
    };
    return wait.group_name_is_shared && std::ranges::none_of(calls_, is_same_group) &&
           AreOfOneGroup(call) && HasRoomFor(call, rank);
  }

  bool FindSilent() {
    if (timed_out_.empty()) return false;
    Ranks suspects = unheard_;
    Ranks came_late;
    for (const Process* witness : failed_) {
      const FailedWait& wait = FailedWaitOf(witness);
      if (wait.failure == Failure::kTimedOut) continue;
      // Gloo tells every waiting rank at once when the first gives up. NCCL leaves each its
      // timeout.
      const bool was_waiting = wait.backend == &backends::kGloo;
      if (was_waiting && CallKeyOf(wait) != CallKeyOf(FailedWaitOf(timed_out_.front())))
        return false;
      if (was_waiting) continue;
      if (!witness->rank) return false;
      came_late.push_back(*witness->rank);
    }
    suspects = United(suspects, Sorted(std::move(came_late)));
    const auto is_missed = [&](Rank rank) {
      return IsTrulySilent(rank) && std::ranges::any_of(calls_, [&](const Witnesses& call) {
               return IsNeededIn(call, rank);
             });
    };
    if (!AreFew(suspects) || !std::ranges::all_of(suspects, is_missed)) return false;
    shown_ = SortWitnesses(timed_out_, SideKeyOf);
    return Conclude(Reading::kSilent, std::move(suspects));
  }

  bool FindLeft() {
    const auto lost_peer = [](const Process* witness) {
      return FailedWaitOf(witness).failure == Failure::kLostPeer;
    };
    const auto has_left = [&](Rank rank) {
      return IsTrulySilent(rank) && !TestimonyOf(rank)->was_torn_down &&
             !attempt_.ProcessOf(rank)->IsGone();
    };
    return !failed_.empty() && std::ranges::all_of(failed_, lost_peer) && AreFew(unheard_) &&
           std::ranges::all_of(unheard_, has_left) && Conclude(Reading::kLeft, unheard_);
  }

  // A running job's counts differ too, and the few may be those that are ahead.
  bool FindUnequalTally() {
    for (const Tally& tally : job_.tallies) {
      const Tally::Side& last = tally.sides.front();
      const bool is_decided = tally.stood_still && !last.ranks.empty() &&
                              thresholds::kVotesPerOddCall * last.members <= tally.sides[1].members;
      if (!is_decided && (!failed_.empty() || found_.tally)) continue;
      found_.tally = tally;
      Conclude(Reading::kUnequalTally, is_decided ? last.ranks : Ranks{});
      if (is_decided) break;
    }
    if (!found_.tally) return false;
    for (const Tally::Side& side : found_.tally->sides) AddQuote(quotes_, side.quote);
    return true;
  }

  void GatherSides() {
    constexpr size_t kMaxSides = 6;
    if (shown_.empty())
      shown_ = SortWitnesses(timed_out_.empty() ? failed_ : timed_out_, SideKeyOf);
    shown_.resize(std::min(shown_.size(), kMaxSides));
    for (const Witnesses& side : shown_) {
      const auto with_stack = std::ranges::find_if(
          side, [](const Process* witness) { return !!FailedWaitOf(witness).stack.site; });
      const FailedWait& wait = FailedWaitOf(with_stack == side.end() ? side.front() : *with_stack);
      found_.sides.push_back({wait, RanksOfWitnesses(side), static_cast<uint32_t>(side.size())});
      AddQuote(quotes_, wait.quote);
    }
    found_.is_all_of_world = shown_.size() == 1 && unheard_.empty() && job_.world_size > 1 &&
                             found_.sides.front().ranks.size() == job_.world_size;
  }

  Kind KindOfReading() const {
    const bool is_set_up =
        !found_.sides.empty() && found_.sides.front().wait.type == FailedWait::Type::kSetUp;
    switch (found_.reading) {
      case Reading::kLinkFault:
        return Kind::kTransport;
      case Reading::kUnequalCalls:
      case Reading::kUnequalSizes:
        return Kind::kMismatch;
      case Reading::kLeft:
        return Kind::kExited;
      default:
        return is_set_up ? Kind::kInit : Kind::kStalled;
    }
  }

  Diagnosis Diagnose() {
    // Recorded calls say more of every rank that has them, and stacks say more than nothing.
    const auto has_records = [&](Rank rank) {
      const Process* process = attempt_.ProcessOf(rank);
      return process != nullptr && !process->members.empty();
    };
    const bool adds_to_records =
        found_.reading == Reading::kLinkFault ||
        (!culprits_.empty() && std::ranges::none_of(culprits_, has_records));
    const auto has_stack = [](const Process* each) { return !each->stacks.empty(); };
    const bool defers = job_.has_records
                            ? !adds_to_records
                            : found_.reading == Reading::kUndecided && !failed_.empty() &&
                                  std::ranges::count_if(attempt_.processes, has_stack) > 1;
    GatherSides();
    found_.unheard = unheard_;
    found_.hides_ranks = job_.hides_ranks;
    found_.left_dumps = job_.left_dumps && !job_.has_records;
    found_.was_rerun = job_.was_rerun;
    for (const Rank rank : culprits_) {
      const Testimony* said = TestimonyOf(rank);
      if (said != nullptr && !said->quotes.empty()) AddQuote(quotes_, said->quotes.back());
    }

    const bool is_error = (is_proved_ || !failed_.empty()) && !defers && !job_.was_rerun;
    const Grounds grounds = is_proved_            ? Grounds::kProved
                            : !timed_out_.empty() ? Grounds::kThreshold
                            : !failed_.empty()    ? Grounds::kProved
                                                  : Grounds::kInferred;
    Diagnosis diagnosis(KindOfReading(), is_error ? Severity::kError : Severity::kWarning, grounds,
                        defers             ? Layer::kAdvice
                        : job_.has_records ? Layer::kEvents
                                           : Layer::kLastResort,
                        found_);
    diagnosis.order = defers ? INT64_MAX - 1 : -1;
    diagnosis.culprits = culprits_;
    diagnosis.waiting = Without(RanksOfWitnesses(failed_), culprits_);
    diagnosis.quotes = quotes_;
    diagnosis.follows_any_error = true;
    for (const Process* process : attempt_.processes)
      diagnosis.explains.processes.push_back(process->id);
    for (const Group& group : attempt_.groups) diagnosis.explains.groups.push_back(group.serial);
    return diagnosis;
  }

  const Attempt& attempt_;
  const JobTestimony& job_;
  Witnesses failed_;
  Witnesses timed_out_;
  std::vector<Witnesses> calls_;  // Of those that timed out.
  Ranks unheard_;

  FailedWaits found_;
  std::vector<Witnesses> shown_;
  Ranks culprits_;
  std::vector<Quote> quotes_;
  bool is_proved_ = false;
};

}  // namespace

std::optional<Diagnosis> DiagnoseFailedWaits(const Attempt& attempt) {
  return WaitReader(attempt).Read();
}

}  // namespace lockstep

#include "collector/checks/stacks.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace lockstep {
namespace {

class StackJudge {
 public:
  explicit StackJudge(const CheckInput& input) : input_(input), attempt_(input.attempt) {}

  Diagnoses Judge() {
    GatherPlaces();
    if (stacks_.places.empty()) return {};
    GatherLags();
    FindUnseen();
    const Severity severity = Decide();
    std::ranges::stable_sort(stacks_.places, {}, [&](const Place& place) {
      return std::pair(!std::ranges::binary_search(culprits_, place.ranks.front()),
                       place.ranks.size());
    });
    Diagnosis diagnosis(KindOfReading(), severity,
                        severity == Severity::kError ? Grounds::kProved : Grounds::kInferred,
                        severity == Severity::kError ? Layer::kEvents : Layer::kAdvice, stacks_);
    diagnosis.culprits = culprits_;
    if (severity != Severity::kNote)
      diagnosis.waiting = Without(RanksIn(State::kWaiting), culprits_);
    diagnosis.began_at = input_.now;
    // What the calls show comes first, unless they cannot show it.
    diagnosis.order = severity == Severity::kNote ? INT64_MAX : -1;
    diagnosis.follows_any_error = severity == Severity::kWarning;
    return {std::move(diagnosis)};
  }

 private:
  using Place = RankStacks::Place;
  using State = Place::State;
  using Reading = RankStacks::Reading;

  static bool IsSameLabel(const Label& a, const Label& b) {
    return std::tie(a.source, a.text, a.number) == std::tie(b.source, b.text, b.number);
  }

  static bool WaitsInRecordedCall(const Process& process) {
    const auto is_held = [&](const PendingCall& call) {
      return (call.stream != 0 || (call.blocks | call.perhaps_blocks) != 0) &&
             (!process.watch || process.watch->WasHeldFor(process.AgeOf(call)));
    };
    return !process.stopped &&
           (!process.joins.empty() || std::ranges::any_of(process.pending, is_held));
  }

  static std::optional<Place> PlaceOf(const Process& process) {
    const Observation* watch = process.watch.get();
    const ThreadStack* thread = LeadingThread(process.stacks);
    if (!process.rank || process.IsGone() || (thread == nullptr && watch == nullptr)) return {};
    Place place{.ranks = {*process.rank}, .location = Location(process)};
    place.location.last_calls.clear();
    if (thread != nullptr) {
      place.location.main_thread = *thread;
      place.stance = StanceOf(*thread);
    }
    const bool is_held = WaitsInRecordedCall(process);
    if (watch != nullptr && watch->shows_all_calls && !is_held &&
        place.stance.type == Stance::Type::kBehind) {
      place.stance = {};
    }
    if (place.stance.waits() || (is_held && place.stance.type == Stance::Type::kUnclear))
      place.state = State::kWaiting;
    if (watch != nullptr) {
      if (watch->motion != Motion::kStill) place.state = State::kMoving;
      if (watch->has_ended) place.state = State::kEnded;
      place.handling = watch->handling;
      place.children = watch->children;
    }
    if (process.stopped) place.state = State::kStopped;
    if (place.state != State::kWaiting) place.stance.call.clear();
    return place;
  }

  // Ranks at one line are told apart by their counters and keys too, unless that makes a pile.
  void GatherPlaces() {
    constexpr size_t kMaxPlacesByLabels = 4;
    std::vector<Place> singles;
    for (const Process* process : attempt_.processes) {
      std::optional<Place> place = PlaceOf(*process);
      if (!place) continue;
      singles.push_back(std::move(*place));
      is_held_in_calls_ |= WaitsInRecordedCall(*process);
      if (!process->watch) continue;
      stacks_.watched = process->watch->length;
      stacks_.calls += process->watch->calls;
      const std::vector<std::string>& hosts = process->watch->unseen_hosts;
      stacks_.unseen_hosts.insert(stacks_.unseen_hosts.end(), hosts.begin(), hosts.end());
    }
    by_line_ = Merged(singles, false);
    stacks_.places = Merged(singles, true);
    if (stacks_.places.size() > kMaxPlacesByLabels) stacks_.places = by_line_;
  }

  static std::vector<Place> Merged(const std::vector<Place>& singles, bool by_labels) {
    std::vector<Place> places;
    std::map<std::tuple<State, std::string, uint64_t, bool>, size_t> indices;
    for (const Place& single : singles) {
      const std::optional<ThreadStack>& thread = single.location.main_thread;
      uint64_t path = thread ? thread->stack.site->path : 0;
      if (thread && by_labels && single.state != State::kMoving) {
        for (const Label& label : thread->stack.labels)
          path = Mix(path, label.text ? Mix(0, *label.text) : label.number);
      }
      const auto [entry, is_new] = indices.try_emplace(
          {single.state, single.stance.call, path, single.handling.has_value()}, places.size());
      if (is_new) {
        places.push_back(single);
        continue;
      }
      Place& place = places[entry->second];
      place.ranks.push_back(single.ranks.front());
      if (!thread || !place.location.main_thread) continue;
      std::erase_if(place.location.main_thread->stack.labels, [&](const Label& label) {
        return std::ranges::none_of(thread->stack.labels,
                                    [&](const Label& own) { return IsSameLabel(label, own); });
      });
    }
    for (Place& place : places) place.ranks = Sorted(std::move(place.ranks));
    return places;
  }

  void GatherLags() {
    std::map<std::string, std::map<uint64_t, Ranks>> by_count;
    for (const Process* process : attempt_.processes) {
      if (!process->watch || !process->rank) continue;
      for (const auto& [communicator, count] : process->watch->launches)
        by_count[communicator][count].push_back(*process->rank);
    }
    for (const auto& [communicator, counts] : by_count) {
      if (counts.size() < 2) continue;
      const auto& fewest = *counts.begin();
      const auto& most = *counts.rbegin();
      stacks_.lags.push_back(
          {Sorted(fewest.second), fewest.first, Sorted(most.second), most.first});
    }
  }

  void FindUnseen() {
    uint32_t launched = 0;
    for (const Process* process : attempt_.processes) {
      stacks_.world_size = std::max(stacks_.world_size, process->identity.world_size);
      if (process->watch) launched = std::max(launched, process->watch->launched);
    }
    for (const Place& place : by_line_) seen_ = United(seen_, place.ranks);
    for (Rank rank = 0; rank < stacks_.world_size; ++rank) {
      if (!std::ranges::binary_search(seen_, rank)) stacks_.unseen.push_back(rank);
    }
    has_seen_all_launched_ = launched > 0 && seen_.size() >= launched;
  }

  template <typename Predicate>
  Ranks RanksWhere(Predicate is_wanted) const {
    Ranks ranks;
    for (const Place& place : by_line_) {
      if (is_wanted(place)) ranks = United(ranks, place.ranks);
    }
    return ranks;
  }

  Ranks RanksIn(State state) const {
    return RanksWhere([state](const Place& place) { return place.state == state; });
  }

  template <typename Predicate>
  bool HoldsForAll(const Ranks& ranks, Predicate holds) const {
    return std::ranges::all_of(ranks, [&](Rank rank) {
      const Process* process = attempt_.ProcessOf(rank);
      return process != nullptr && process->watch && holds(*process->watch);
    });
  }

  Severity Conclude(Reading reading, Severity severity, Ranks culprits = {}) {
    stacks_.reading = reading;
    culprits_ = std::move(culprits);
    return severity;
  }

  Severity Decide() {
    using enum Severity;
    const Ranks waiting = RanksIn(State::kWaiting);
    const Ranks moving = RanksIn(State::kMoving);
    // A rank that has ended has no calls left to compare, and nor has one that never began.
    if (const Ranks ended = RanksIn(State::kEnded); !ended.empty() && !waiting.empty())
      return Conclude(Reading::kAbsent, moving.empty() && is_held_in_calls_ ? kError : kWarning,
                      ended);
    if (has_seen_all_launched_ && !stacks_.unseen.empty() && !waiting.empty())
      return Conclude(Reading::kNeverStarted, kWarning, stacks_.unseen);
    if (is_held_in_calls_) return Conclude(Reading::kBesideCalls, kNote);
    if (const Ranks stopped = RanksIn(State::kStopped); !stopped.empty() && stopped != seen_)
      return Conclude(Reading::kAbsent, kWarning, stopped);
    if (waiting.empty())
      return Conclude(moving.empty() ? Reading::kNobodyWaits : Reading::kRunning, kNote);
    if (!moving.empty() && HoldsForAll(moving, [](const Observation& watch) {
          return watch.motion == Motion::kAdvances;
        })) {
      return Conclude(Reading::kRunning, kNote);
    }
    if (Ranks absent = FindAbsent(waiting); !absent.empty())
      return Conclude(Reading::kAbsent, kWarning, std::move(absent));
    if (Ranks odd = FindOddCaller(waiting); !odd.empty())
      return Conclude(Reading::kOddCall, kWarning, std::move(odd));
    return Conclude(Reading::kUndecided, kWarning);
  }

  // Ranks that wait in no call. Where that is not sure, they must be few, or behind in their
  // counts.
  Ranks FindAbsent(const Ranks& waiting) const {
    const Ranks others = Without(seen_, waiting);
    Ranks sure = RanksWhere([](const Place& place) {
      return place.state == State::kMoving ||
             (place.state == State::kElsewhere && place.stance.type == Stance::Type::kApart);
    });
    if (!sure.empty()) return sure;
    const Ranks in_call = RanksWhere([](const Place& place) {
      return place.state == State::kWaiting && place.stance.type == Stance::Type::kInCall;
    });
    Ranks behind;
    for (const RankStacks::Lag& lag : stacks_.lags) behind = United(behind, lag.behind);
    for (const RankStacks::Lag& lag : stacks_.lags) behind = Without(behind, lag.ahead);
    // Counts leave out sends and receives, so a rank that is in a call may be a victim all the
    // same.
    behind = Without(behind, in_call);
    if (!behind.empty()) return behind;
    const bool are_few = others.size() <= in_call.size() || others.size() < waiting.size();
    return are_few && stacks_.unseen.empty() ? others : Ranks();
  }

  // With several groups, as in a pipeline, ranks are meant to be in different calls.
  Ranks FindOddCaller(const Ranks& waiting) const {
    if (waiting != seen_ || by_line_.size() != 2 || !stacks_.unseen.empty()) return {};
    const Place& first = by_line_[0];
    const Place& second = by_line_[1];
    if (first.handling.has_value() != second.handling.has_value())
      return first.handling ? first.ranks : second.ranks;
    const auto is_message = [](const Place& place) {
      return place.stance.call.find("send") != std::string::npos ||
             place.stance.call.find("recv") != std::string::npos;
    };
    if (first.ranks.size() == second.ranks.size() || is_message(first) || is_message(second) ||
        !HoldsForAll(seen_, [](const Observation& watch) { return watch.has_one_group; })) {
      return {};
    }
    return first.ranks.size() < second.ranks.size() ? first.ranks : second.ranks;
  }

  Kind KindOfReading() const {
    switch (stacks_.reading) {
      case Reading::kRunning:
        return Kind::kRunning;
      case Reading::kBesideCalls:
      case Reading::kNobodyWaits:
        return Kind::kStacks;
      case Reading::kNeverStarted:
        return Kind::kInit;
      case Reading::kOddCall:
        return Kind::kMismatch;
      default:
        return stacks_.places.front().state == State::kEnded ? Kind::kExited : Kind::kStalled;
    }
  }

  const CheckInput& input_;
  const Attempt& attempt_;
  RankStacks stacks_;
  std::vector<Place> by_line_;
  Ranks seen_;
  Ranks culprits_;
  bool is_held_in_calls_ = false;
  bool has_seen_all_launched_ = false;
};

}  // namespace

Diagnoses StacksCheck::Run(const CheckInput& input) {
  return input.attempt.has_snapshots ? StackJudge(input).Judge() : Diagnoses();
}

}  // namespace lockstep

#include "collector/views/timeline.h"

#include <algorithm>
#include <map>

#include "collector/wording/phrases.h"

namespace lockstep {
namespace {

using Calls = TimelineRecorder::Calls;

constexpr size_t kMaxHeldCalls = 500'000;
constexpr size_t kCallsCompared = 4;
constexpr size_t kMaxBands = 12;
constexpr size_t kMaxLanes = 8;
// With more culprits than this, they fold among themselves.
constexpr size_t kMaxLoneCulprits = 4;

const std::deque<SeenCall>& CallsOf(const Calls& calls, const Member& member) {
  static const std::deque<SeenCall> kNone;
  const auto found = calls.find(&member);
  return found == calls.end() ? kNone : found->second;
}

// When the member finished each collective that all members finish together, by position.
std::map<uint64_t, Micros> CommonFinishes(const Calls& calls, const Member& member) {
  std::map<uint64_t, Micros> finishes;
  for (const SeenCall& call : CallsOf(calls, member)) {
    if (call.state == SeenCall::State::kFinished && !call.facts->signature.root &&
        call.sequence->channel->type == Channel::Type::kCollective) {
      finishes[call.position] = member.process->started_unix_us + call.ended_us;
    }
  }
  return finishes;
}

// What to add to each host's clock so that its ranks finish collectives when their peers do.
class HostShifts {
 public:
  HostShifts(const Calls& calls, const Attempt& attempt) : calls_(calls) {
    for (size_t known = SIZE_MAX; std::exchange(known, shifts_.size()) != shifts_.size();) {
      for (const Group& group : attempt.groups) Spread(group);
    }
  }

  Micros Of(const Process& process) const {
    const auto found = shifts_.find(process.host);
    return found == shifts_.end() ? 0 : found->second;
  }

 private:
  void Spread(const Group& group) {
    const auto anchor = std::ranges::find_if(group.members, [&](const Member& member) {
      return member.process != nullptr &&
             (shifts_.empty() || shifts_.contains(member.process->host)) &&
             !CommonFinishes(calls_, member).empty();
    });
    if (anchor == group.members.end()) return;
    const Micros anchor_shift = shifts_[anchor->process->host];
    const std::map<uint64_t, Micros> reference = CommonFinishes(calls_, *anchor);
    for (const Member& member : group.members) {
      if (member.process == nullptr || shifts_.contains(member.process->host)) continue;
      std::vector<Micros> gaps;
      for (const auto& [position, time] : CommonFinishes(calls_, member)) {
        if (reference.contains(position)) gaps.push_back(reference.at(position) - time);
      }
      if (gaps.empty()) continue;
      std::ranges::sort(gaps);
      shifts_[member.process->host] = anchor_shift + gaps[gaps.size() / 2];
    }
  }

  const Calls& calls_;
  std::map<std::string_view, Micros> shifts_;
};

uint64_t LikenessOf(const std::deque<SeenCall>& calls) {
  uint64_t likeness = 0;
  for (size_t i = calls.size() - std::min(calls.size(), kCallsCompared); i < calls.size(); ++i) {
    likeness = Mix(Mix(likeness, calls[i].position), calls[i].facts->likeness);
    likeness = Mix(likeness, static_cast<uint64_t>(calls[i].state));
  }
  return likeness;
}

struct Fold {
  Ranks ranks;
  const Member* first = nullptr;
  bool has_culprit = false;
  bool is_notable = false;
};

struct FoldedGroup {
  const Group* group = nullptr;
  std::vector<Fold> folds;
  uint64_t likeness = 0;
  bool has_calls = false;
  bool has_culprit = false;
  bool has_unfinished = false;
};

FoldedGroup FoldGroup(const Calls& calls, const Group& group, const Ranks& culprits,
                      const Ranks& notable) {
  FoldedGroup folded{&group};
  std::map<uint64_t, size_t> fold_of;
  for (const Member& member : group.members) {
    const std::deque<SeenCall>& own = CallsOf(calls, member);
    const bool is_culprit = std::ranges::binary_search(culprits, member.global);
    const bool is_notable = std::ranges::count(notable, member.global) > 0;
    const uint64_t likeness = Mix(LikenessOf(own), is_culprit);
    folded.likeness = Mix(folded.likeness, likeness);
    folded.has_calls |= !own.empty();
    folded.has_culprit |= is_culprit;
    folded.has_unfinished |= !own.empty() && own.back().state != SeenCall::State::kFinished;

    const bool stands_alone = group.members.size() <= kMaxLanes || is_notable ||
                              (is_culprit && culprits.size() <= kMaxLoneCulprits);
    const auto [entry, added] =
        fold_of.try_emplace(stands_alone ? member.rank : likeness, folded.folds.size());
    if (added) folded.folds.push_back({{}, &member, is_culprit, is_notable});
    folded.folds[entry->second].ranks.push_back(member.global);
  }
  return folded;
}

Timeline::Band BandOf(const Calls& calls, FoldedGroup& folded, const HostShifts& shifts) {
  Timeline::Band band{folded.group};
  std::ranges::stable_sort(folded.folds, std::greater{}, [](const Fold& fold) {
    return std::tuple(fold.has_culprit, fold.is_notable, fold.ranks.size());
  });
  for (const Fold& fold : folded.folds) {
    if (band.lanes.size() == kMaxLanes) {
      band.ranks_left_out += fold.ranks.size();
      continue;
    }
    const Process* process = fold.first->process;
    const std::deque<SeenCall>& own = CallsOf(calls, *fold.first);
    band.lanes.push_back({Sorted(fold.ranks),
                          fold.has_culprit,
                          process == nullptr ? 0 : process->started_unix_us + shifts.Of(*process),
                          {own.begin(), own.end()}});
  }
  std::ranges::sort(band.lanes, {}, [](const Timeline::Lane& lane) { return lane.ranks.front(); });
  return band;
}

}  // namespace

void TimelineRecorder::Add(const SeenCall& call) {
  const auto trim = [&](std::deque<SeenCall>& own) {
    for (; own.size() > calls_per_member_; --held_) own.pop_front();
  };
  std::deque<SeenCall>& own = calls_[call.sequence->member];
  // The first calls that never finish say where the rank is stuck, so later ones do not oust them.
  const bool is_backlog = call.state == SeenCall::State::kPending &&
                          own.size() >= calls_per_member_ &&
                          own[own.size() / 2].state == SeenCall::State::kPending;
  if (is_backlog) return;
  own.push_back(call);
  ++held_;
  trim(own);
  if (held_ <= kMaxHeldCalls || calls_per_member_ == kCallsCompared) return;
  calls_per_member_ /= 2;
  for (auto& [member, each] : calls_) trim(each);
}

Timeline TimelineRecorder::Conclude(const Attempt& attempt, const Ranks& culprits,
                                    const Ranks& notable) {
  for (auto& [member, own] : calls_) std::ranges::sort(own, {}, &SeenCall::call_id);
  std::vector<FoldedGroup> groups;
  for (const Group& group : attempt.groups) {
    FoldedGroup folded = FoldGroup(calls_, group, culprits, notable);
    if (folded.has_calls) groups.push_back(std::move(folded));
  }
  std::ranges::stable_sort(groups, std::greater{}, [](const FoldedGroup& folded) {
    return std::tuple(folded.has_culprit, folded.has_unfinished, folded.group->members.size());
  });

  const HostShifts shifts(calls_, attempt);
  Timeline timeline;
  std::map<uint64_t, size_t> band_of;
  for (FoldedGroup& folded : groups) {
    const auto alike = band_of.find(folded.likeness);
    if (groups.size() > kMaxBands && alike != band_of.end()) {
      ++timeline.bands[alike->second].groups_alike;
    } else if (timeline.bands.size() == kMaxBands) {
      ++timeline.groups_left_out;
    } else {
      band_of[folded.likeness] = timeline.bands.size();
      timeline.bands.push_back(BandOf(calls_, folded, shifts));
    }
  }
  return timeline;
}

}  // namespace lockstep

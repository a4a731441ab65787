#include "collector/checks/blame.h"

#include <algorithm>
#include <map>

#include "collector/checks/story_text.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

// Sides and stories beyond these are folded into the last: a report could not show them anyway.
constexpr size_t kMaxSides = 64;
constexpr size_t kMaxStories = 6;
constexpr uint64_t kCallsCompared = 32;

struct Camp {
  std::vector<const Track*> tracks;

  Side ToSide(uint64_t position) const {
    Ranks ranks;
    for (const Track* track : tracks) ranks.push_back(track->seat->global);
    // The one that shows the most of what came before and after.
    const auto most = std::ranges::max_element(tracks, {}, [&](const Track* track) {
      return std::pair(std::min(position - track->first_kept, kCallsCompared), track->end_kept());
    });
    return {Sorted(std::move(ranks)), *most};
  }
};

std::vector<Camp> SortIntoCamps(const Channel& channel, uint64_t position,
                                const SameSide& same_side) {
  std::vector<Camp> camps;
  for (const Track& track : channel.tracks) {
    const Call* call = track.At(position);
    if (call == nullptr) continue;
    auto camp = std::ranges::find_if(camps, [&](const Camp& other) {
      return same_side(*call->spec, *other.tracks.front()->At(position)->spec);
    });
    if (camp == camps.end()) {
      camp = camps.size() < kMaxSides ? camps.emplace(camps.end()) : camps.end() - 1;
    }
    camp->tracks.push_back(&track);
  }
  std::ranges::stable_sort(camps, std::greater{},
                           [](const Camp& camp) { return camp.tracks.size(); });
  return camps;
}

// Ranks that are in one place now may have got there differently, each lacking another key.
std::vector<Camp> SplitByHistory(const Camp& camp, uint64_t position) {
  std::vector<Camp> camps;
  std::map<uint64_t, size_t> index_of;
  for (const Track* track : camp.tracks) {
    uint64_t history = 0;
    for (uint64_t at = position - std::min(position, kCallsCompared); at <= position; ++at) {
      const Call* call = track->At(at);
      history = Mix(history, call == nullptr ? 0 : reinterpret_cast<uintptr_t>(call->spec.get()));
    }
    const size_t fresh = std::min(camps.size(), kMaxStories - 1);
    const size_t index = index_of.try_emplace(history, fresh).first->second;
    if (index == camps.size()) camps.emplace_back();
    camps[index].tracks.push_back(track);
  }
  return camps;
}

// Of two sides of equal size, whether the evidence puts `suspect` in the wrong.
bool IsAtFault(const Side& suspect, const Side& other, uint64_t position) {
  const Story story = Align(*other.track, *suspect.track, position);
  if (story.leap) return true;
  if (Align(*suspect.track, *other.track, position).leap) return false;
  const CallSpec& its = *suspect.track->At(story.start)->spec;
  const CallSpec& theirs = *other.track->At(story.start)->spec;
  const Difference aspect = AreCounterparts(*suspect.track, *other.track, story.start)
                                ? Compare(its.signature, theirs.signature)
                                : Difference::kNone;
  // Two different keys in one place, and all else in step: each rank lacks the other's.
  if (story.type == Story::Type::kDifferent && its.signature_hash == theirs.signature_hash)
    return false;
  return BreaksHabitAt(*suspect.track, story.start, aspect) == true &&
         BreaksHabitAt(*other.track, story.start, aspect) == false;
}

// Moves the camp that is in the right to the front. False if the evidence cannot choose.
bool ChooseReference(std::vector<Camp>& camps, uint64_t position) {
  const size_t largest = camps.front().tracks.size();
  const size_t tied = std::min<size_t>(
      kMaxStories,
      std::ranges::count(camps, largest, [](auto& camp) { return camp.tracks.size(); }));
  for (size_t right = 0; right < tied; ++right) {
    bool beats_all = true;
    for (size_t other = 0; other < tied && beats_all; ++other) {
      beats_all = other == right ||
                  IsAtFault(camps[other].ToSide(position), camps[right].ToSide(position), position);
    }
    if (beats_all) {
      std::rotate(camps.begin(), camps.begin() + right, camps.begin() + right + 1);
      return true;
    }
  }
  return false;
}

// One dispute per distinct story, the one that began first in front.
std::vector<Dispute> Disputes(const std::vector<Camp>& camps, uint64_t position, bool decided) {
  const Side reference = camps.front().ToSide(position);
  std::vector<Dispute> disputes;
  for (size_t i = 1; i < std::min(camps.size(), kMaxStories); ++i) {
    for (const Camp& camp : SplitByHistory(camps[i], position)) {
      const Side suspect = camp.ToSide(position);
      Dispute dispute{reference, suspect, position,
                      Align(*reference.track, *suspect.track, position), decided};
      const auto same = std::ranges::find_if(disputes, [&](Dispute other) {
        other.suspect.ranks = suspect.ranks;
        return Summarise(other) == Summarise(dispute);
      });
      if (same == disputes.end()) {
        disputes.push_back(std::move(dispute));
      } else {
        Ranks& ranks = same->suspect.ranks;
        ranks.insert(ranks.end(), suspect.ranks.begin(), suspect.ranks.end());
        ranks = Sorted(std::move(ranks));
      }
    }
  }
  std::ranges::stable_sort(disputes, {},
                           [](const Dispute& dispute) { return dispute.story.start; });
  return disputes;
}

}  // namespace

std::optional<Finding> Blame(const Channel& channel, uint64_t position, const SameSide& same_side) {
  std::vector<Camp> camps = SortIntoCamps(channel, position, same_side);
  if (camps.size() < 2) return std::nullopt;
  const bool decided = ChooseReference(camps, position);
  const std::vector<Dispute> disputes = Disputes(camps, position, decided);

  Finding finding;
  size_t arrived = 0;
  for (const Camp& camp : camps) {
    Ranks& ranks = decided && &camp == &camps.front() ? finding.waiting : finding.culprits;
    for (const Track* track : camp.tracks) ranks.push_back(track->seat->global);
    arrived += camp.tracks.size();
  }
  finding.culprits = Sorted(std::move(finding.culprits));
  finding.waiting = Sorted(std::move(finding.waiting));
  finding.awaits_members = arrived < channel.tracks.size();

  std::vector<Side> others;
  for (size_t i = 1; i < disputes.size(); ++i) others.push_back(disputes[i].suspect);
  Tell(finding, disputes.front(), others);
  for (size_t i = 1; i < std::min(disputes.size(), kMaxStories); ++i) {
    finding.details.push_back("Also, " + Summarise(disputes[i]) + ".");
  }
  return finding;
}

}  // namespace lockstep

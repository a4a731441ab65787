#include "collector/views/run_diff.h"

#include <algorithm>

namespace lockstep {
namespace {

using Strand = RunCalls::Strand;

// Less than all three of these is noise between two runs.
constexpr Micros kLeastExtraTime = 100 * kMillisecond;
constexpr Micros kPartsOfRun = 20;
constexpr Micros kPartsOfPlace = 4;

// Pairs items of equal key: first those with equal content, and then the rest in order. So it does
// not matter in which order worlds or groups happened to be made. What is left is paired with null.
template <typename Item, typename KeyOf, typename ContentOf, typename Visit>
void PairUp(const std::vector<Item>& a, const std::vector<Item>& b, KeyOf key_of,
            ContentOf content_of, Visit visit) {
  using Key = decltype(key_of(a.front()));
  std::multimap<std::pair<Key, uint64_t>, const Item*> by_content;
  for (const Item& item : b) by_content.insert({{key_of(item), content_of(item, 1)}, &item});
  std::vector<const Item*> rest_of_a;
  for (const Item& item : a) {
    const std::pair wanted(key_of(item), content_of(item, 0));
    const auto same = by_content.lower_bound(wanted);
    if (same == by_content.end() || same->first != wanted) {
      rest_of_a.push_back(&item);
    } else {
      visit(&item, by_content.extract(same).mapped());
    }
  }
  std::map<std::pair<Key, const Item*>, const Item*> rest_of_b;
  for (const auto& [key, item] : by_content) rest_of_b[{key.first, item}] = item;
  for (const Item* item : rest_of_a) {
    const auto next = rest_of_b.lower_bound({key_of(*item), b.data()});
    const bool is_paired = next != rest_of_b.end() && next->first.first == key_of(*item);
    visit(item, is_paired ? rest_of_b.extract(next).mapped() : nullptr);
  }
  for (const auto& [key, item] : rest_of_b) visit(nullptr, item);
}

class RunComparer {
 public:
  RunComparer(const RunCalls& a, const RunCalls& b) : runs_{&a, &b} {}

  RunDiff Compare() {
    PairUp(
        runs_[0]->strands, runs_[1]->strands, [](const Strand& strand) { return strand.key; },
        [&](const Strand& strand, size_t run) { return ContentOf(strand, run); },
        [&](const Strand* a, const Strand* b) {
          CompareStrands({a, b});
        });
    ChooseFirst();
    if (diff_.first) {
      CompareGroups();
      CompareTraffic();
    }
    CompareTimes();
    return std::move(diff_);
  }

 private:
  struct Parting {
    std::pair<uint32_t, uint64_t> order;  // The attempt, and the rank's count of calls.
    RunDiff::FirstDifference difference;
  };

  uint64_t ContentOf(const Strand& strand, size_t run) const {
    uint64_t content = strand.made;
    for (const RunCalls::Entry& entry : strand.entries)
      content = Mix(content, runs_[run]->descriptions[entry.description].likeness);
    return content;
  }

  static const RunCalls::Entry* EntryAt(const Strand& strand, uint64_t position) {
    const auto found =
        std::ranges::lower_bound(strand.entries, position, {}, &RunCalls::Entry::position);
    return found != strand.entries.end() && found->position == position ? &*found : nullptr;
  }

  void CompareStrands(std::array<const Strand*, 2> strands) {
    static const Strand kNone;
    const Strand& a = strands[0] != nullptr ? *strands[0] : kNone;
    const Strand& b = strands[1] != nullptr ? *strands[1] : kNone;
    uint64_t compared = 0;
    for (const RunCalls::Entry& own : a.entries) {
      const RunCalls::Entry* theirs = EntryAt(b, own.position);
      if (theirs == nullptr) continue;
      if (runs_[0]->descriptions[own.description].likeness !=
          runs_[1]->descriptions[theirs->description].likeness)
        return NoteParting(a, {&own, theirs});
      ++compared;
    }
    const Strand& shorter = a.made < b.made ? a : b;
    const Strand& longer = a.made < b.made ? b : a;
    diff_.uncompared += (shorter.is_exact ? shorter.made : longer.made) - compared;
    if (!shorter.is_exact) return;
    const auto surplus =
        std::ranges::lower_bound(longer.entries, shorter.made, {}, &RunCalls::Entry::position);
    if (surplus == longer.entries.end()) {
      diff_.uncompared += longer.made - shorter.made;
    } else {
      NoteParting(longer,
                  {&longer == &a ? &*surplus : nullptr, &longer == &b ? &*surplus : nullptr});
    }
  }

  void NoteParting(const Strand& strand, std::array<const RunCalls::Entry*, 2> entries) {
    Parting parting{{strand.attempt, UINT64_MAX}, {{strand.rank}, strand.channel}};
    for (size_t run = 0; run < 2; ++run) {
      if (entries[run] == nullptr) continue;
      parting.order.second = std::min(parting.order.second, entries[run]->call_id);
      parting.difference.position = entries[run]->position;
      parting.difference.calls[run] = {&runs_[run]->descriptions[entries[run]->description],
                                       entries[run]->step};
    }
    partings_.push_back(std::move(parting));
  }

  // The earliest, with every rank that parts in the same way.
  void ChooseFirst() {
    if (partings_.empty()) return;
    RunDiff::FirstDifference first =
        std::ranges::min_element(partings_, {}, &Parting::order)->difference;
    const auto manner = [](const RunDiff::FirstDifference& difference) {
      const auto& [a, b] = difference.calls;
      return std::tuple(difference.position, a.description, b.description);
    };
    for (const Parting& other : partings_) {
      if (manner(other.difference) == manner(first) && other.difference.channel == first.channel)
        first.ranks.push_back(other.difference.ranks.front());
    }
    first.ranks = Sorted(std::move(first.ranks));
    diff_.first = std::move(first);
  }

  void CompareGroups() {
    using Use = RunCalls::GroupUse;
    PairUp(
        runs_[0]->groups, runs_[1]->groups, [](const Use& group) { return group.ranks; },
        [](const Use& group, size_t) { return group.likeness; },
        [&](const Use* a, const Use* b) {
          if (b == nullptr) diff_.groups_gone.push_back(a);
          if (a == nullptr) diff_.groups_added.push_back(b);
        });
  }

  void CompareTraffic() {
    std::map<uint64_t, RunDiff::ChangedPlace> places;
    for (size_t run = 0; run < 2; ++run) {
      for (const auto& [id, place] : runs_[run]->places) {
        RunDiff::ChangedPlace& both = places[id];
        both.place = &place;
        both.calls[run] = place.calls;
        both.bytes[run] = place.bytes;
      }
    }
    for (const auto& [id, both] : places) {
      if (both.calls[0] != both.calls[1] || both.bytes[0] != both.bytes[1])
        diff_.places.push_back(both);
    }
    const auto change = [](const std::array<uint64_t, 2>& both) {
      return std::max(both[0], both[1]) - std::min(both[0], both[1]);
    };
    std::ranges::stable_sort(diff_.places, std::greater{}, [&](const RunDiff::ChangedPlace& both) {
      return std::pair(change(both.bytes), change(both.calls));
    });
  }

  // A rank is late for a call by itself. Its peers then wait inside the call, so that time counts
  // only as far as even the rank that waited least has spent it.
  void CompareTimes(const RunCalls::Place* a, const RunCalls::Place& b, bool is_inside) {
    std::vector<RunDiff::SlowerPlace> by_rank;
    const auto spent = [&](const RunCalls::Place::Time& time) {
      return is_inside ? time.inside : time.before;
    };
    for (const auto& [rank, time] : b.times) {
      const bool is_in_a = a != nullptr && a->times.contains(rank);
      by_rank.push_back(
          {&b, is_inside, {rank}, {is_in_a ? spent(a->times.at(rank)) : 0, spent(time)}});
    }
    RunDiff::SlowerPlace slower =
        is_inside ? *std::ranges::min_element(by_rank, {}, &RunDiff::SlowerPlace::extra)
                  : *std::ranges::max_element(by_rank, {}, &RunDiff::SlowerPlace::extra);
    if (slower.extra() < std::max({kLeastExtraTime, runs_[0]->duration / kPartsOfRun,
                                   slower.time[0] / kPartsOfPlace}))
      return;
    slower.ranks.clear();
    for (const RunDiff::SlowerPlace& each : by_rank) {
      if (each.extra() >= slower.extra() / 2) slower.ranks.push_back(each.ranks.front());
    }
    diff_.slower.push_back(std::move(slower));
  }

  void CompareTimes() {
    for (const auto& [id, place] : runs_[1]->places) {
      const auto in_a = runs_[0]->places.find(id);
      for (const bool is_inside : {false, true})
        CompareTimes(in_a == runs_[0]->places.end() ? nullptr : &in_a->second, place, is_inside);
    }
    std::ranges::stable_sort(diff_.slower, std::greater{}, &RunDiff::SlowerPlace::extra);
  }

  const std::array<const RunCalls*, 2> runs_;
  std::vector<Parting> partings_;
  RunDiff diff_;
};

}  // namespace

RunDiff CompareRuns(const RunCalls& a, const RunCalls& b) { return RunComparer(a, b).Compare(); }

}  // namespace lockstep

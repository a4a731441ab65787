#include "collector/diagnosis/folding.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

namespace lockstep {
namespace {

bool OverlapInTime(const Diagnosis& a, const Diagnosis& b) {
  return a.began_at <= b.closed_at.value_or(INT64_MAX) &&
         b.began_at <= a.closed_at.value_or(INT64_MAX);
}

class Folder {
 public:
  Diagnoses Fold(Diagnoses& ordered) {
    causes_.reserve(ordered.size());
    for (Diagnosis& diagnosis : ordered) Add(diagnosis);
    std::erase_if(causes_, [](const Diagnosis& cause) { return cause.is_held_back; });
    return std::move(causes_);
  }

 private:
  struct Explanation {
    size_t cause = 0;
    uint64_t from = 0;
  };
  using Index = std::unordered_multimap<uint64_t, Explanation>;

  void Add(Diagnosis& diagnosis) {
    std::optional<size_t> cause = CauseOf(diagnosis);
    if (!cause && diagnosis.merges_as != 0) cause = Merge(diagnosis);
    // What a consequence explains has the same cause.
    if (diagnosis.severity == Severity::kError) Explain(diagnosis, cause.value_or(causes_.size()));
    if (cause) {
      causes_[*cause].context.KeepEarlier(diagnosis.context.spoilt_from);
      Grounds& grounds = causes_[*cause].grounds;
      if (diagnosis.severity == Severity::kError && grounds == Grounds::kInferred)
        grounds = diagnosis.grounds;
      if (diagnosis.severity == Severity::kError && diagnosis.grounds == Grounds::kThreshold)
        causes_[*cause].is_left_to_launcher = false;
      return;
    }
    if (diagnosis.severity == Severity::kError) {
      errors_.push_back(causes_.size());
      for (const Rank rank : diagnosis.culprits) blamed_.insert({rank, {causes_.size()}});
    }
    causes_.push_back(std::move(diagnosis));
  }

  std::optional<size_t> Merge(const Diagnosis& diagnosis) {
    const uint64_t key =
        Mix(Mix(diagnosis.merges_as, diagnosis.check), static_cast<uint64_t>(diagnosis.severity));
    const auto [first, is_first] = merged_.try_emplace(key, causes_.size());
    if (is_first) return std::nullopt;
    Diagnosis& into = causes_[first->second];
    into.waiting = United(into.waiting, diagnosis.waiting);
    into.count = std::max(into.count, diagnosis.count);
    if (diagnosis.layer == Layer::kCalls && !diagnosis.is_held_back) {
      const Ranks added = Without(diagnosis.culprits, into.culprits);
      for (const Rank rank : added) blamed_.insert({rank, {first->second}});
      into.merged_culprits = United(into.merged_culprits, added);
      into.culprits = United(into.culprits, added);
      into.waiting = Without(into.waiting, into.culprits);
    }
    return first->second;
  }

  void Explain(const Diagnosis& diagnosis, size_t cause) {
    const auto add = [&](Index& index, uint64_t id, uint64_t from) {
      const auto [begin, end] = index.equal_range(id);
      const auto covers = [&](const auto& entry) {
        return entry.second.cause == cause && entry.second.from <= from;
      };
      if (std::none_of(begin, end, covers)) index.insert({id, {cause, from}});
    };
    for (const uint64_t process : diagnosis.explains.processes) add(processes_, process, 0);
    for (const uint32_t group : diagnosis.explains.groups) add(groups_, group, 0);
    for (const auto& [channel, from] : diagnosis.explains.positions) add(channels_, channel, from);
  }

  std::optional<size_t> Find(const Index& index, uint64_t id, uint64_t position,
                             const Diagnosis& diagnosis) const {
    std::optional<size_t> first;
    for (auto [entry, end] = index.equal_range(id); entry != end; ++entry) {
      const auto [cause, from] = entry->second;
      if (from <= position && OverlapInTime(causes_[cause], diagnosis))
        first = std::min(cause, first.value_or(cause));
    }
    return first;
  }

  std::optional<size_t> CauseOf(const Diagnosis& diagnosis) const {
    if (errors_.empty()) return std::nullopt;
    for (const uint32_t group : diagnosis.concerns.groups) {
      if (const auto cause = Find(groups_, group, 0, diagnosis)) return cause;
    }
    for (const auto& [channel, position] : diagnosis.concerns.positions) {
      if (const auto cause = Find(channels_, channel, position, diagnosis)) return cause;
    }
    for (const uint64_t process : diagnosis.concerns.processes) {
      if (const auto cause = Find(processes_, process, 0, diagnosis)) return cause;
    }
    const auto blame_of = [&](Rank rank) { return Find(blamed_, rank, 0, diagnosis); };
    for (const Rank rank : diagnosis.follows_blame_of_any) {
      if (const auto cause = blame_of(rank)) return cause;
    }
    const Ranks& all = diagnosis.follows_blame_of_all;
    if (!all.empty() && std::ranges::all_of(all, [&](Rank rank) { return !!blame_of(rank); }))
      return blame_of(all.front());
    for (const size_t error : errors_) {
      if (diagnosis.follows_any_error && OverlapInTime(causes_[error], diagnosis)) return error;
    }
    return std::nullopt;
  }

  Diagnoses causes_;
  std::vector<size_t> errors_;
  Index processes_;
  Index groups_;
  Index channels_;
  Index blamed_;
  std::unordered_map<uint64_t, size_t> merged_;
};

}  // namespace

Diagnoses Fold(Diagnoses diagnoses) {
  std::ranges::sort(diagnoses, {}, [](const Diagnosis& diagnosis) {
    return std::tuple(diagnosis.layer, diagnosis.order, diagnosis.check, diagnosis.id);
  });
  return Folder().Fold(diagnoses);
}

}  // namespace lockstep

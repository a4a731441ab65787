#include "collector/checks/alignment/decision.h"

#include <algorithm>
#include <set>

namespace lockstep {
namespace {

// The frame of a call's own code at `depth` from the outermost, as an index into its site's frames.
uint32_t IndexAt(const Call& call, size_t depth) {
  const std::vector<uint32_t>& own = call.spec->site->own;
  return own[own.size() - 1 - depth];
}

const Interned<Frame>& FrameAt(const Call& call, size_t depth) {
  return call.spec->site->frames[IndexAt(call, depth)];
}

size_t DepthOf(const Call& call) { return call.spec->site->own.size(); }

// Whether `first` is above `second` where their stacks part.
bool IsAbove(const Call& first, const Call& second) {
  for (size_t depth = 0; depth < std::min(DepthOf(first), DepthOf(second)); ++depth) {
    const Frame& a = *FrameAt(first, depth);
    const Frame& b = *FrameAt(second, depth);
    if (a.function != b.function) return false;
    if (a.line != b.line) return a.line < b.line;
  }
  return false;
}

// Whether the variables of the frame at `depth` are equal in both calls: those of `loop`, or all if
// that is null. Empty if none was recorded.
std::optional<bool> HaveEqualLabels(const Call& a, const Call& b, size_t depth,
                                    const Branch* loop) {
  const auto values = [&](const Call& call) {
    std::vector<uint64_t> hashes;
    size_t counter = 0;
    for (const Label& label : call.spec->labels) {
      if (!label.text && counter == kMaxCounters) continue;
      const uint64_t value = label.text ? Mix(0, *label.text) : call.counters[counter++];
      if (label.frame == IndexAt(call, depth) &&
          (loop == nullptr || std::ranges::count(loop->names, label.name) > 0)) {
        hashes.push_back(value);
      }
    }
    return hashes;
  };
  const std::vector<uint64_t> first = values(a);
  const std::vector<uint64_t> second = values(b);
  if (first.empty() || first.size() != second.size()) return std::nullopt;
  return first == second;
}

bool AreEqual(const TestedValue* a, const TestedValue* b) {
  return a != nullptr && b != nullptr && a->value == b->value && a->is_length == b->is_length;
}

Decision WithValuesRead(Decision decision, const OneSidedCall& one_sided) {
  decision.values.clear();
  for (const Secret& name : decision.branch.reads) {
    const auto value_on = [&](const Witness& witness) {
      return witness.ValueAt(one_sided.call.call, decision.depth, decision.branch, name);
    };
    if (AreEqual(value_on(one_sided.maker), value_on(one_sided.other))) continue;
    for (const Witness* witness : {&one_sided.other, &one_sided.maker}) {
      if (const TestedValue* value = value_on(*witness))
        decision.values.emplace_back(witness->rank, *value);
    }
  }
  return decision;
}

class DecisionFinder {
 public:
  DecisionFinder(const OneSidedCall& one_sided, const When& when)
      : one_sided_(one_sided), call_(one_sided.call.call), when_(when) {}

  std::optional<Decision> Find() {
    if (IsWithinOneLibraryCall()) return std::nullopt;
    if (one_sided_.before != nullptr) StrikeOut(*one_sided_.before, true);
    if (one_sided_.instead != nullptr) StrikeOut(*one_sided_.instead, false);

    std::vector<Decision> left;
    for (size_t depth = 0; depth < DepthOf(call_); ++depth) {
      const Interned<Frame>& frame = FrameAt(call_, depth);
      if (!frame->branches) {
        if (!passed_.contains({depth, nullptr})) left.push_back({frame, {}});
        continue;
      }
      for (const Branch& branch : *frame->branches) {
        if (branch.type != Branch::Type::kKey && MayDecide(branch, depth))
          left.push_back({frame, branch, depth});
      }
    }
    const auto picks_makers = [&](const Decision& each) {
      return each.branch.only_rank && one_sided_.makers == Ranks{*each.branch.only_rank};
    };
    if (std::ranges::count_if(left, picks_makers) == 1)
      return *std::ranges::find_if(left, picks_makers);
    // A loop over keys is only as long as some other statement has made it.
    if (one_sided_.call.HasVariableKey() && left.size() <= 1 &&
        (left.empty() || left.front().branch.IsLoop())) {
      return FindDecisionOfKey(one_sided_, *one_sided_.call.key->text);
    }
    if (left.size() != 1 || left.front().branch.type == Branch::Type::kUnclear) return std::nullopt;
    return left.front();
  }

 private:
  // Then both sides ran the line, and the library chose what to call.
  bool IsWithinOneLibraryCall() const {
    const Call* before = one_sided_.before;
    if (before == nullptr || before->spec == call_.spec ||
        before->spec->site->path != call_.spec->site->path) {
      return false;
    }
    // The user's loop may be going over modules.
    if (one_sided_.call.key != nullptr && !one_sided_.call.HasVariableKey() &&
        !call_.spec->site->cited()->loops.empty()) {
      return false;
    }
    for (size_t depth = 0; depth < std::min(DepthOf(call_), DepthOf(*before)); ++depth) {
      if (HaveEqualLabels(call_, *before, depth, nullptr) == false) return false;
    }
    return true;
  }

  // A loop may go over each rank's own data. Then it is enough that neither side has moved on.
  std::optional<bool> IsSamePass(const Call& other, size_t depth, const Branch* loop) const {
    const std::optional<bool> are_equal = HaveEqualLabels(call_, other, depth, loop);
    const auto stays = [&](const Call& call, const Call* before) {
      return before != nullptr && depth < DepthOf(*before) &&
             HaveEqualLabels(call, *before, depth, loop) == true;
    };
    if (are_equal == false && &other == one_sided_.instead)
      return stays(call_, one_sided_.before) && stays(other, one_sided_.others_before);
    return are_equal;
  }

  // Goes inwards for as long as `other` is in the same pass through the program as the call.
  void StrikeOut(const Call& other, bool is_before) {
    const bool is_in_order = is_before ? IsAbove(other, call_) : IsAbove(call_, other);
    for (size_t depth = 0; depth < std::min(DepthOf(call_), DepthOf(other)); ++depth) {
      const Frame& own = *FrameAt(call_, depth);
      const Frame& theirs = *FrameAt(other, depth);
      if (own.function != theirs.function || BaseName(own.file) != BaseName(theirs.file)) return;
      if (!own.branches || !theirs.branches) {
        const bool is_same_pass =
            IsSamePass(other, depth, nullptr).value_or(is_in_order || own.loops.empty());
        if (own.line != theirs.line || !is_same_pass) return;
        passed_.insert({depth, nullptr});
        continue;
      }
      for (const Branch& branch : *own.branches) {
        if (std::ranges::count(*theirs.branches, branch) == 0) continue;
        if (branch.IsLoop()) {
          const bool is_same = IsSamePass(other, depth, &branch).value_or(is_in_order);
          if (is_same || !is_before)
            StrikeOutLoop(branch, depth, is_before ? theirs.line : own.line);
          if (!is_same) return;
        } else if (branch.type == Branch::Type::kCondition ||
                   (!is_before && branch.type != Branch::Type::kLoopExit)) {
          // An earlier call does not show that nothing was raised after it.
          passed_.insert({depth, &branch});
        }
      }
      if (own.line != theirs.line) return;
    }
  }

  // Neither side has left the loop, unless between line `seen` and the call.
  void StrikeOutLoop(const Branch& loop, size_t depth, uint32_t seen) {
    const Frame& frame = *FrameAt(call_, depth);
    passed_.insert({depth, &loop});
    for (const Branch& exit : *frame.branches) {
      if (exit.type == Branch::Type::kLoopExit && exit.clause == loop.line &&
          (exit.line <= seen || exit.line > frame.line)) {
        passed_.insert({depth, &exit});
      }
    }
  }

  bool MayDecide(const Branch& branch, size_t depth) const {
    if (branch.type == Branch::Type::kFixedLoop || passed_.contains({depth, &branch})) return false;
    // A rank that is handling an exception was sent there by no condition or loop.
    const Call* instead = one_sided_.instead;
    if (instead != nullptr && !instead->spec->handled_type.empty() &&
        call_.spec->handled_type.empty())
      return branch.type == Branch::Type::kHandler || branch.type == Branch::Type::kUnclear;
    if (ReadsEqualValues(branch, depth)) return false;
    const auto is_shared_counter = [&](const Secret& name) {
      return std::ranges::any_of(when_.counters, [&](const Label& counter) {
        return counter.name == name && counter.frame == IndexAt(call_, depth);
      });
    };
    return branch.IsLoop() || branch.names.empty() ||
           !std::ranges::all_of(branch.names, is_shared_counter);
  }

  // Containers of one length make a loop as long, but may hold anything.
  bool ReadsEqualValues(const Branch& branch, size_t depth) const {
    return branch.reads_only_these && !branch.reads.empty() &&
           std::ranges::all_of(branch.reads, [&](const Secret& name) {
             const TestedValue* value = one_sided_.maker.ValueAt(call_, depth, branch, name);
             return AreEqual(value, one_sided_.other.ValueAt(call_, depth, branch, name)) &&
                    (branch.IsLoop() || !value->is_length);
           });
  }

  const OneSidedCall& one_sided_;
  const Call& call_;
  const When& when_;
  // By depth. Null stands for all of a frame whose branches are unknown.
  std::set<std::pair<size_t, const Branch*>> passed_;
};

}  // namespace

std::optional<Decision> FindDecisionOfKey(const OneSidedCall& one_sided, const Secret& key) {
  const Call& call = one_sided.call.call;
  std::optional<Decision> found;
  for (size_t depth = 0; depth < DepthOf(call); ++depth) {
    const Interned<Frame>& frame = FrameAt(call, depth);
    for (const Branch& branch : frame->branches.value_or(std::vector<Branch>())) {
      // Only the frame of the condition's own function has what it reads.
      if (branch.type == Branch::Type::kKey && std::ranges::count(branch.names, key) > 0 &&
          (!found || !branch.reads.empty())) {
        found = WithValuesRead({frame, branch, depth}, one_sided);
      }
    }
  }
  return found;
}

std::optional<Decision> FindDecision(const OneSidedCall& one_sided, const When& when) {
  const std::optional<Decision> decision = DecisionFinder(one_sided, when).Find();
  return decision ? std::optional(WithValuesRead(*decision, one_sided)) : std::nullopt;
}

}  // namespace lockstep

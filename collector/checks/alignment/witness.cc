#include "collector/checks/alignment/witness.h"

#include "collector/checks/alignment/when.h"

namespace lockstep {
namespace {

const Stack* LastStackOf(const Member& member) {
  const Process& process = *member.process;
  if (process.exception) return &process.exception->stack;
  if (member.closed && !member.closed->stack.values.empty()) return &member.closed->stack;
  const ThreadStack* main = process.MainStack();
  return main == nullptr ? nullptr : &main->stack;
}

uint32_t OwnIndexAt(const Site& site, size_t depth) {
  return site.own[site.own.size() - 1 - depth];
}

// The line of the outermost loop around the frame's line, or 0.
uint32_t OutermostLoopOf(const Frame& frame) {
  for (const Branch& branch : frame.branches.value_or(std::vector<Branch>())) {
    if (branch.IsLoop()) return branch.line;
  }
  return frame.loops.empty() ? 0 : frame.loops.front();
}

// Whether the stack has counters, and the call has them too with the same values.
bool HasCountersOf(const Stack& stack, const Call& call) {
  const When when = WhenOf(stack);
  return !when.counters.empty() && std::ranges::all_of(when.counters, [&](const Label& counter) {
    for (size_t i = 0; i < call.spec->counters.size(); ++i) {
      if (call.spec->labels[call.spec->counters[i]].source == counter.source)
        return call.counters[i] == counter.number;
    }
    return false;
  });
}

}  // namespace

Witness::Witness(const Sequence& sequence, uint64_t position, bool makes_call)
    : rank(sequence.member->global),
      stack(LastStackOf(*sequence.member)),
      makes_call(makes_call),
      is_near(sequence.next <= position + 1) {}

const TestedValue* Witness::ValueAt(const Call& call, size_t depth, const Branch& branch,
                                    const Secret& name) const {
  if (stack == nullptr || stack->site->own.size() <= depth) return nullptr;
  const Site& then = *call.spec->site;
  const Site& now = *stack->site;
  bool may_be_called_again = false;
  for (size_t outer = 0; outer <= depth; ++outer) {
    const Frame& a = *then.frames[OwnIndexAt(then, outer)];
    const Frame& b = *now.frames[OwnIndexAt(now, outer)];
    if (a.function != b.function || (outer < depth && a.line != b.line)) return nullptr;
    may_be_called_again |= outer < depth && OutermostLoopOf(a) != 0;
  }
  const auto value = std::ranges::find_if(stack->values, [&](const TestedValue& each) {
    return each.frame == OwnIndexAt(now, depth) && each.name == name;
  });
  if (value == stack->values.end()) return nullptr;
  const auto is_assigned_in = [&](uint32_t first, uint32_t last) {
    return std::ranges::any_of(value->assigned_at,
                               [&](uint32_t line) { return first <= line && line <= last; });
  };
  const Frame& frame = *then.frames[OwnIndexAt(then, depth)];
  const uint32_t line = now.frames[OwnIndexAt(now, depth)]->line;
  const uint32_t loop = OutermostLoopOf(frame);
  if (!may_be_called_again &&
      !is_assigned_in(loop != 0 ? std::min(loop, branch.line) : branch.line, UINT32_MAX))
    return &*value;
  const bool is_same_pass =
      is_near && (line == frame.line ? makes_call || HasCountersOf(*stack, call)
                                     : !makes_call && line > frame.line);
  return is_same_pass && line >= branch.line &&
                 !is_assigned_in(branch.line + 1, branch.IsLoop() ? UINT32_MAX : line)
             ? &*value
             : nullptr;
}

}  // namespace lockstep

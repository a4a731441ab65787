// Each of a thousand members would otherwise send the same list of a thousand.
#pragma once

#include <cstdint>
#include <vector>

#include "proto/lockstep.pb.h"

namespace lockstep {

// Leaves the group as it is where that is shorter.
inline void FoldMembers(pb::Group& group) {
  const auto& members = group.members();
  std::vector<uint32_t> runs;
  for (int first = 0, end = 1; first < members.size(); first = end++) {
    const uint32_t stride = end < members.size() ? members[end] - members[first] : 0;
    while (end < members.size() && members[end] - members[end - 1] == stride) ++end;
    runs.insert(runs.end(), {members[first], stride, static_cast<uint32_t>(end - first)});
  }
  if (std::ssize(runs) >= members.size()) return;
  group.mutable_member_runs()->Add(runs.begin(), runs.end());
  group.clear_members();
}

// Empty if there are more than `most`.
inline std::vector<uint32_t> MembersOf(const pb::Group& group, size_t most) {
  std::vector<uint32_t> members(group.members().begin(), group.members().end());
  const auto& runs = group.member_runs();
  for (int run = 0; run + 2 < runs.size(); run += 3) {
    const size_t before = members.size();
    if (before + runs[run + 2] > most) return {};
    members.resize(before + runs[run + 2]);
    uint32_t rank = runs[run];
    const uint32_t stride = runs[run + 1];
    for (size_t index = before; index < members.size(); ++index, rank += stride)
      members[index] = rank;
  }
  return members;
}

}  // namespace lockstep

#pragma once

#include <algorithm>
#include <optional>

#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

struct CallPlace {
  uint64_t channel = 0;
  uint64_t position = 0;
};

// The first call that a diagnosis is about, if it is about calls.
inline std::optional<CallPlace> FirstCallOf(const Diagnosis& diagnosis) {
  if (diagnosis.call_at) return {{diagnosis.call_at->first, diagnosis.call_at->second}};
  for (const Parts* parts : {&diagnosis.explains, &diagnosis.concerns}) {
    if (!parts->positions.empty())
      return {{parts->positions.front().first, parts->positions.front().second}};
  }
  return std::nullopt;
}

// Null once its group has been released.
inline const Channel* FindChannel(const Attempt& attempt, uint64_t id) {
  const auto group = attempt.groups_by_serial.find(Channel::GroupIn(id));
  if (group == attempt.groups_by_serial.end()) return nullptr;
  for (const auto& [key, channel] : group->second->channels) {
    if (channel.id == id) return &channel;
  }
  return nullptr;
}

}  // namespace lockstep

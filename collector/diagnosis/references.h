// Copies of what a diagnosis points at. The model moves on, and these stay as they were.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/model/process.h"

namespace lockstep {

struct GroupRef {
  GroupRef() = default;
  explicit GroupRef(const Group& group)
      : backend(group.backend),
        name(group.name),
        label(group.label),
        serial(group.serial),
        size(group.members.size()),
        declared_members(group.declared_members) {}

  const Backend* backend = &backends::kUnknown;
  std::string name;
  std::string label;
  uint32_t serial = 0;
  uint32_t size = 0;
  Ranks declared_members;
};

struct CallRef {
  enum class Direction { kAll, kTo, kFrom, kFromAnyone };

  CallRef(Call call, const Sequence& sequence);
  explicit CallRef(const RecentCall& recent) : CallRef(Call{recent.spec}, *recent.sequence) {
    is_recalled = true;
  }
  static std::optional<CallRef> At(const Sequence& sequence, uint64_t position);

  const CallSpec& spec() const { return *call.spec; }
  const Site& site() const { return *call.spec->site; }
  // Its key is one of a dict, and not a module's name.
  bool HasVariableKey() const { return key != nullptr && key->role == Label::Role::kVariable; }

  Call call;
  const Label* key = nullptr;  // The one of its labels that tells it from its neighbours.
  Direction direction = Direction::kAll;
  Rank peer = 0;  // Global, as is the root.
  std::optional<Rank> root;
  bool is_recalled = false;  // From its process's recent calls, which keep no counters.
};

struct ProcessRef {
  ProcessRef() = default;
  explicit ProcessRef(const Process& process)
      : rank(process.rank.value_or(0)), host(process.host), pid(process.pid) {}

  Rank rank = 0;
  std::string host;
  uint32_t pid = 0;
};

// Where a process is now.
struct Location {
  explicit Location(const Process& process);

  ProcessRef process;
  bool stopped = false;
  std::optional<ThreadStack> main_thread;
  std::vector<CallRef> last_calls;  // Without a stack. Oldest first.
};

}  // namespace lockstep

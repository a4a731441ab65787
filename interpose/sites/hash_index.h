#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace lockstep {

// A map from well-mixed hashes to non-zero numbers, with no division in a lookup.
class HashIndex {
 public:
  // 0 if absent.
  uint32_t Find(uint64_t hash) const { return slots_.empty() ? 0 : slots_[SlotOf(hash)].value; }

  void Set(uint64_t hash, uint32_t value) {
    if (2 * used_ >= slots_.size()) Grow();
    Slot& slot = slots_[SlotOf(hash)];
    used_ += slot.value == 0;
    slot = {hash, value};
  }

  size_t bytes() const { return slots_.size() * sizeof(Slot); }

 private:
  struct Slot {
    uint64_t hash = 0;
    uint32_t value = 0;
  };

  size_t SlotOf(uint64_t hash) const {
    const size_t mask = slots_.size() - 1;
    size_t index = hash & mask;
    while (slots_[index].value != 0 && slots_[index].hash != hash) index = (index + 1) & mask;
    return index;
  }

  void Grow() {
    const size_t size = std::max<size_t>(64, 2 * slots_.size());
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
      if (slot.value != 0) slots_[SlotOf(slot.hash)] = slot;
    }
  }

  std::vector<Slot> slots_;
  size_t used_ = 0;
};

}  // namespace lockstep

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace lockstep {

// A NCCL call that has been queued on a stream.
struct QueuedCall {
  uint64_t call = 0;
  uint32_t group = 0;
  uint32_t stream = 0;
  bool operator==(const QueuedCall&) const = default;
};

// The calls that something is ordered behind, finished or not. A communicator's launches run in
// order, so its newest stands for all. With too many communicators the oldest call is left out,
// which loses a tie and invents none.
class Predecessors {
 public:
  static constexpr size_t kCapacity = 16;

  bool empty() const { return size_ == 0; }
  std::span<const QueuedCall> calls() const { return {calls_.data(), size_}; }
  bool operator==(const Predecessors& other) const {
    return std::ranges::equal(calls(), other.calls());
  }

  void Add(const QueuedCall& added) {
    const std::span held(calls_.data(), size_);
    auto replaced = std::ranges::find(held, added.group, &QueuedCall::group);
    if (replaced == held.end()) {
      if (size_ < kCapacity) {
        calls_[size_++] = added;
        return;
      }
      replaced = std::ranges::min_element(held, {}, &QueuedCall::call);
    }
    if (replaced->call < added.call) *replaced = added;
  }

  void Add(const Predecessors& others) {
    for (const QueuedCall& call : others.calls()) Add(call);
  }

 private:
  size_t size_ = 0;
  std::array<QueuedCall, kCapacity> calls_;
};

}  // namespace lockstep

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace lockstep {

// A NCCL call that has been queued on a stream.
struct QueuedCall {
  uint64_t call;
  uint32_t group;
  uint32_t stream;
  bool operator==(const QueuedCall&) const = default;
};

// The calls that something is ordered behind, finished or not. A communicator's launches run in
// order, so its newest stands for all. With too many communicators the oldest call is left out,
// which loses a tie and invents none.
class Predecessors {
 public:
  static constexpr size_t kCapacity = 16;

  // There is usually one call, so the rest of the array is neither cleared nor copied.
  Predecessors() {}  // NOLINT(modernize-use-equals-default)
  Predecessors(const Predecessors& other) { *this = other; }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  Predecessors& operator=(const Predecessors& other) {
    size_ = other.size_;
    if (size_ > 0) calls_[0] = other.calls_[0];
    for (size_t i = 1; i < size_; ++i) calls_[i] = other.calls_[i];
    return *this;
  }

  bool empty() const { return size_ == 0; }
  std::span<const QueuedCall> calls() const { return {calls_.data(), size_}; }
  bool operator==(const Predecessors& other) const {
    return std::ranges::equal(calls(), other.calls());
  }

  void Add(const QueuedCall& added) {
    size_t index = 0;
    while (index < size_ && calls_[index].group != added.group) ++index;
    if (index == kCapacity) {
      index = std::ranges::min_element(calls_, {}, &QueuedCall::call) - calls_.begin();
    } else if (index == size_) {
      calls_[size_++] = added;
    }
    if (calls_[index].call < added.call) calls_[index] = added;
  }

  void Add(const Predecessors& others) {
    for (const QueuedCall& call : others.calls()) Add(call);
  }

 private:
  size_t size_ = 0;
  std::array<QueuedCall, kCapacity> calls_;
};

}  // namespace lockstep

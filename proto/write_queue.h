#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace lockstep {

// Does writes in order on a thread of its own, so that a disk which hangs or is full holds up
// nothing else. A write that throws is tried again until it succeeds.
class WriteQueue {
 public:
  // It must own all that it uses: one that hangs outlives the queue.
  using Write = std::function<void()>;

  explicit WriteQueue(size_t max_bytes);
  WriteQueue(const WriteQueue&) = delete;
  // Drops what is left, and does not wait.
  ~WriteQueue();

  bool HasRoomFor(size_t bytes) const;
  void Add(size_t bytes, Write write);
  // True once all is written. False if a fresh try fails, or no write ends for `patience`.
  bool Flush(std::chrono::milliseconds patience);
  // Why the oldest write is not done, if it has failed or hangs. Otherwise empty.
  std::string Trouble() const;

  static constexpr std::chrono::seconds kHungAfter{5};

 private:
  struct State;
  const std::shared_ptr<State> state_;
  const size_t max_bytes_;
};

}  // namespace lockstep

#include "proto/write_queue.h"

#include <sys/prctl.h>

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace lockstep {

struct WriteQueue::State {
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kRetryInterval{250};

  void Work() {
    prctl(PR_SET_NAME, "disk-writer");
    std::unique_lock lock(mutex);
    while (true) {
      work_changed.wait(lock, [this] { return is_closed || !writes.empty(); });
      if (is_closed) return;
      const Write& write = writes.front().second;
      tried_at = Clock::now();
      lock.unlock();
      std::string outcome = Try(write);
      lock.lock();
      tried_at.reset();
      error = std::move(outcome);
      if (error.empty()) {
        bytes -= writes.front().first;
        writes.pop_front();
      } else {
        ++failures;
      }
      try_ended.notify_all();
      if (!error.empty()) work_changed.wait_for(lock, kRetryInterval, [this] { return is_closed; });
    }
  }

  static std::string Try(const Write& write) {
    try {
      write();
      return "";
    } catch (const std::exception& failure) {
      return failure.what();
    }
  }

  std::mutex mutex;
  std::condition_variable work_changed;
  std::condition_variable try_ended;
  std::deque<std::pair<size_t, Write>> writes;
  size_t bytes = 0;
  std::optional<Clock::time_point> tried_at;  // Of the write that is under way.
  std::string error;
  uint64_t failures = 0;
  bool is_closed = false;
};

WriteQueue::WriteQueue(size_t max_bytes)
    : state_(std::make_shared<State>()), max_bytes_(max_bytes) {
  std::thread([state = state_] { state->Work(); }).detach();
}

WriteQueue::~WriteQueue() {
  const std::scoped_lock lock(state_->mutex);
  state_->is_closed = true;
  state_->work_changed.notify_one();
}

bool WriteQueue::HasRoomFor(size_t bytes) const {
  const std::scoped_lock lock(state_->mutex);
  return state_->writes.empty() || state_->bytes + bytes <= max_bytes_;
}

void WriteQueue::Add(size_t bytes, Write write) {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->bytes += bytes;
    state_->writes.emplace_back(bytes, std::move(write));
  }
  state_->work_changed.notify_one();
}

bool WriteQueue::Flush(std::chrono::milliseconds patience) {
  std::unique_lock lock(state_->mutex);
  // The try that is under way may have begun before the disk was mended.
  const uint64_t last_failure = state_->failures + (state_->tried_at ? 2 : 1);
  while (!state_->writes.empty() && state_->failures < last_failure) {
    const auto until = state_->tried_at.value_or(State::Clock::now()) + patience;
    if (state_->try_ended.wait_until(lock, until) == std::cv_status::timeout) break;
  }
  return state_->writes.empty();
}

std::string WriteQueue::Trouble() const {
  const std::scoped_lock lock(state_->mutex);
  const bool hangs = state_->tried_at && State::Clock::now() - *state_->tried_at >= kHungAfter;
  return hangs ? "the disk does not answer" : state_->error;
}

}  // namespace lockstep

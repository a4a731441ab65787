#include "collector/sources/common/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace lockstep {
namespace {

using std::chrono::steady_clock;

constexpr auto kInterval = std::chrono::milliseconds(300);
constexpr const char* kClearLine = "\r\033[K";

}  // namespace

Progress::Progress(std::string activity, uint64_t total)
    : activity_(std::move(activity)),
      total_(std::max<uint64_t>(total, 1)),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      due_(steady_clock::now() + kInterval) {}

Progress::~Progress() {
  if (shown_) std::fputs(kClearLine, stderr);
}

void Progress::Advance(uint64_t amount) {
  done_ = std::min(done_ + amount, total_);
  if (!on_terminal_ || steady_clock::now() < due_) return;
  due_ = steady_clock::now() + kInterval;
  shown_ = true;
  fmt::print(stderr, "{}lockstep: {}: {}%", kClearLine, activity_, 100 * done_ / total_);
}

}  // namespace lockstep

#include "collector/sources/health.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

namespace lockstep {
namespace {

constexpr Micros kLongestBacklog = 5 * kSecond;

uint64_t ResidentBytes() {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

bool IsOutOfDescriptors() {
  const int spare = open("/", O_PATH | O_CLOEXEC);
  if (spare >= 0) close(spare);
  return spare < 0 && (errno == EMFILE || errno == ENFILE);
}

}  // namespace

void CollectorHealth::Review(Micros now, bool caught_up, Listener& listener) {
  if (caught_up && backlog_ >= kLongestBacklog) {
    complain_(
        fmt::format("the collector has caught up, after {} s", (now - caught_up_at_) / kSecond));
    told_.erase(Trouble::kBacklog);
  }
  if (caught_up || caught_up_at_ == 0) caught_up_at_ = now;
  backlog_ = now - caught_up_at_;
  if (backlog_ >= kLongestBacklog) {
    Complain(Trouble::kBacklog,
             "the collector cannot keep up, so findings come late; the job is not slowed");
  }
  if (backlog_ == 0 && now - limits_reviewed_at_ < kSecond) return;
  limits_reviewed_at_ = now;
  ReviewLimits(listener.refusals());
}

void CollectorHealth::ReviewLimits(const Refusals& by_listener) {
  is_full_ = ResidentBytes() > max_memory_bytes_;
  if (is_full_) {
    Complain(Trouble::kMemory,
             fmt::format("the collector has reached its limit of {} MB and refuses further "
                         "records; restart it with a higher LOCKSTEP_COLLECTOR_MB",
                         max_memory_bytes_ / 1'000'000));
  }
  if (IsOutOfDescriptors()) {
    Complain(Trouble::kDescriptors,
             "the collector is out of file descriptors, so further ranks go unchecked; raise "
             "`ulimit -n`");
  }
  if (by_listener.wrong_key > 0) {
    Complain(Trouble::kKey,
             "a peer without this collector's key was refused; if it is yours, give both the same "
             "LOCKSTEP_KEY");
  }
  if (by_listener.malformed + by_listener.oversized + by_listener.flooding + refused.oversized >
      0) {
    Complain(Trouble::kMessage,
             "a peer's messages were refused as malformed, too large or too many");
  }
}

void CollectorHealth::Complain(Trouble trouble, const std::string& text) {
  if (told_.insert(trouble).second) complain_(text);
}

}  // namespace lockstep

#include "interpose/nccl/stream_numbers.h"

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <tuple>

#include "interpose/cuda/driver.h"
#include "interpose/runtime/thread.h"

namespace lockstep {
namespace {

// A default stream is a different one on each device, and the per-thread one on each thread.
using StreamKey = std::tuple<CUstream, int, uint32_t>;

struct StreamNumbers {
  std::mutex mutex;
  std::map<StreamKey, uint32_t> numbers;
  uint32_t newest = 0;
  std::atomic<uint64_t> forgotten = 0;
};

struct RecentStreams {
  std::array<std::pair<StreamKey, uint32_t>, 8> entries{};
  size_t next = 0;
  uint64_t forgotten = 0;
};

[[gnu::noinline]] uint32_t LookUpStream(StreamNumbers& all, RecentStreams& recent,
                                        const StreamKey& key) {
  const std::lock_guard lock(all.mutex);
  uint32_t& number = all.numbers[key];
  if (number == 0) number = ++all.newest;
  recent.entries[recent.next++ % recent.entries.size()] = {key, number};
  return number;
}

}  // namespace

uint32_t StreamNumber(Session& session, CUstream stream, int device) {
  const StreamKey key(IsLegacyStream(stream) ? nullptr : stream,
                      IsDefaultStream(stream) ? device : 0,
                      stream == CU_STREAM_PER_THREAD ? Thread::Current(session).number() : 0);
  auto& all = ProcessLocal<StreamNumbers>(session);
  auto& recent = ThreadLocal<RecentStreams>(session);
  if (const uint64_t forgotten = all.forgotten; forgotten != recent.forgotten) {
    recent = {.forgotten = forgotten};
  }
  for (const auto& [known, number] : recent.entries) {
    if (number != 0 && known == key) return number;
  }
  return LookUpStream(all, recent, key);
}

void ForgetStreamNumber(Session& session, CUstream stream) {
  if (IsDefaultStream(stream)) return;
  auto& all = ProcessLocal<StreamNumbers>(session);
  const std::lock_guard lock(all.mutex);
  all.forgotten += all.numbers.erase({stream, 0, 0});
}

}  // namespace lockstep

#include "interpose/runtime/stack_watch.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "interpose/runtime/identity.h"
#include "interpose/runtime/thread.h"
#include "interpose/sites/sampler.h"

namespace lockstep {
namespace {

constexpr uint64_t kFirstSample = 2 * kSecond;
constexpr uint64_t kSecondSample = 8 * kSecond;
constexpr uint64_t kLongestInterval = 60 * kSecond;
constexpr size_t kMaxSliceBytesInAll = size_t{256} << 10;

std::map<pid_t, uint32_t> ThreadNumbers(const SharedMemory& shared) {
  std::map<pid_t, uint32_t> numbers{{shared.pid, kMainThread}};
  for (const ThreadSlot& slot : std::span(shared.thread_slots, shared.thread_slots_used)) {
    if (const pid_t id = slot.thread_id) numbers.emplace(id, slot.number);
  }
  return numbers;
}

}  // namespace

StackWatch::StackWatch(Session& session)
    : session_(session), quiet_since_ns_(NowNs()), sample_after_ns_(kFirstSample) {}

void StackWatch::Tick() {
  const uint64_t now = NowNs();
  const uint64_t calls = session_.shared().calls;
  if (calls != std::exchange(calls_, calls)) {
    quiet_since_ns_ = now;
    sample_after_ns_ = kFirstSample;
    last_outline_.clear();  // A sample from before a call says nothing about where it is now.
  }
  if (session_.shared().stacks_wanted.exchange(false)) {
    Sample(true);
  } else if (const uint64_t quiet = now - quiet_since_ns_; quiet >= sample_after_ns_) {
    Sample(false);
    sample_after_ns_ = std::max(kSecondSample, quiet + std::min(quiet, kLongestInterval));
  }
}

void StackWatch::Sample(bool even_if_unchanged) {
  if (const auto index = SpawnIndex()) LearnSpawnIndex(session_, *index);

  const std::map<pid_t, uint32_t> numbers = ThreadNumbers(session_.shared());
  std::vector<pid_t> ids;
  ids.reserve(numbers.size());
  for (const auto& [id, number] : numbers) ids.push_back(id);
  std::vector<ThreadSample> samples = SampleThreads(ids);

  note::Stacks stacks;
  for (ThreadSample& sample : samples) {
    const auto number = numbers.find(sample.thread_id);
    stacks.threads.push_back({number != numbers.end() ? number->second : 0,
                              sample.main,
                              std::move(sample.activity),
                              std::move(sample.stack),
                              {sample.slice.pc, sample.slice.sp}});
  }
  // The stack's bytes change while a thread stays where it is, so they are compared without.
  const std::string outline = EncodeNote(stacks);
  if (std::exchange(last_outline_, outline) == outline && !even_if_unchanged) return;
  size_t room = kMaxSliceBytesInAll;
  for (size_t i = 0; i < samples.size(); ++i) {
    stacks.threads[i].slice.bytes = samples[i].slice.bytes.substr(0, room);
    room -= stacks.threads[i].slice.bytes.size();
  }
  session_.Post(std::move(stacks));
}

}  // namespace lockstep

#include "interpose/runtime/work_sampler.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <utility>

#include "interpose/runtime/thread.h"
#include "interpose/sites/hash.h"
#include "interpose/sites/sampler.h"
#include "interpose/sites/thread_id.h"
#include "proto/switches.h"

namespace lockstep {
namespace {

// A short job needs dense samples, and a long one has enough of them anyway.
constexpr uint64_t kDensestSamples = 10 * kMillisecond;
constexpr uint64_t kSparsestSamples = 50 * kMillisecond;
constexpr uint64_t kAgePerInterval = 2000;
constexpr uint64_t kQuietPerInterval = 16;
constexpr uint64_t kIntervalPerCost = 150;
constexpr uint64_t kNotSampling = 500 * kMillisecond;
constexpr uint64_t kLeastFreeze = 10 * kMillisecond;

// As pthread_getcpuclockid makes it. 0 if the thread has gone.
uint64_t CpuTimeOf(pid_t thread) {
  timespec time{};
  clock_gettime(static_cast<clockid_t>(~static_cast<uint32_t>(thread) << 3 | 6), &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// How long the thread has been ready to run and without a core. 0 if the kernel does not say.
uint64_t RunDelayOf(pid_t thread) {
  const std::string path = "/proc/self/task/" + std::to_string(thread) + "/schedstat";
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  std::array<char, 64> text;
  const char* end = text.data() + std::max<ssize_t>(0, read(file, text.data(), text.size()));
  close(file);
  uint64_t delay = 0;
  if (const char* space = std::find(text.cbegin(), end, ' '); space != end)
    std::from_chars(space + 1, end, delay);
  return delay;
}

uint64_t RiseOf(uint64_t& known, uint64_t now) {
  return now - std::min(now, std::exchange(known, std::max(known, now)));
}

// One of its waits may be on an autograd thread.
uint64_t WaitKindOf(const SharedMemory& shared, uint32_t thread) {
  for (const ThreadSlot& slot : std::span(shared.thread_slots, shared.thread_slots_used)) {
    if (const uint64_t wait = slot.wait; wait != 0 && slot.waiter == thread)
      return wait & ThreadSlot::kKindMask;
  }
  return 0;
}

uint32_t SampledMicros(uint64_t ns) { return std::min<uint64_t>(ns / 1000, UINT32_MAX); }

}  // namespace

WorkSampler::WorkSampler(Session& session) : session_(session), is_on_(IsOn(kSamplingSwitch)) {}

uint64_t WorkSampler::Tick() {
  const uint64_t calls = session_.shared().calls;
  if (!is_on_ || calls == 0 || !ChooseThread()) return kNotSampling;
  const uint64_t now = NowNs();
  if (now < due_ns_) return due_ns_ - now;
  if (first_call_ns_ == 0) first_call_ns_ = due_ns_ = now;
  const bool has_called = std::exchange(calls_, calls) != calls;
  if (has_called) last_call_ns_ = now;
  const uint64_t interval = std::max(
      std::clamp((now - first_call_ns_) / kAgePerInterval, kDensestSamples, kSparsestSamples),
      std::min(cost_ns_ * kIntervalPerCost, kNotSampling));
  // After a long sleep, what it does now says little of the time before its calls.
  const uint64_t elapsed = now - last_.wall_ns;
  Sample(now, has_called ? std::min(elapsed, 3 * interval) : elapsed, interval);

  // A first look at a stack is dear, and is paid off over the next few.
  cost_ns_ = (31 * cost_ns_ + RiseOf(own_cpu_ns_, NowNs(CLOCK_THREAD_CPUTIME_ID))) / 32;
  const uint64_t pause =
      std::min(std::max(interval, (now - last_call_ns_) / kQuietPerInterval), kNotSampling);
  // At uneven times, so that it does not fall into step with the job.
  due_ns_ = now + pause * 3 / 4 + Mix(now, calls) % (pause / 2);
  return due_ns_ - now;
}

// The main thread if it has used a group, and else the first that did.
bool WorkSampler::ChooseThread() {
  const SharedMemory& shared = session_.shared();
  if (slot_ != nullptr && slot_->thread_id == thread_id_) return true;
  slot_ = nullptr;
  for (const ThreadSlot& slot : std::span(shared.thread_slots, shared.thread_slots_used)) {
    const pid_t id = slot.thread_id;
    if (id == 0 || (slot_ != nullptr && id != shared.pid)) continue;
    slot_ = &slot;
    thread_id_ = id;
  }
  if (slot_ == nullptr) return false;
  if (const Python* python = FindPython().python) {
    if (!stack_) stack_.emplace(*python);
    python_state_ = PythonStateOf(thread_id_);
    collecting_flag_ = FindCollectingFlag(*python);
  }
  last_ = {NowNs(), CpuTimeOf(thread_id_), RunDelayOf(thread_id_)};
  own_cpu_ns_ = NowNs(CLOCK_THREAD_CPUTIME_ID);
  own_starved_ns_ = RunDelayOf(KernelThreadId());
  return true;
}

uint64_t WorkSampler::StarvedSinceLastTick(uint64_t now, uint64_t used_ns) {
  const uint64_t elapsed = now - last_.wall_ns;
  const uint64_t unused = elapsed - std::min(elapsed, used_ns);
  // The kernel adds a delay once it is over, so a thread that has not run has no news.
  const uint64_t delayed =
      used_ns > 0 && unused > elapsed / 10 ? RiseOf(last_.starved_ns, RunDelayOf(thread_id_)) : 0;
  // A process that is throttled or stopped as a whole keeps our thread from waking too.
  const uint64_t overslept = now - due_ns_;
  if (overslept < kLeastFreeze) return delayed;
  const uint64_t own_delay = RiseOf(own_starved_ns_, RunDelayOf(KernelThreadId()));
  return std::max(delayed, std::min(unused, overslept - std::min(overslept, own_delay)));
}

void WorkSampler::Sample(uint64_t now, uint64_t weight_ns, uint64_t interval_ns) {
  SharedMemory& shared = session_.shared();
  const uint64_t used_ns = RiseOf(last_.cpu_ns, CpuTimeOf(thread_id_));
  Sampled sampled{.thread = slot_->number,
                  .time_us = SampledMicros(weight_ns),
                  .starved_us = SampledMicros(StarvedSinceLastTick(now, used_ns)),
                  .interval_us = SampledMicros(interval_ns)};
  last_.wall_ns = now;

  const uint64_t wait = WaitKindOf(shared, sampled.thread);
  const bool awaits_own_kernels =
      wait == ThreadSlot::kForLaunches && shared.device_finished_call == calls_;
  const bool is_on_device = shared.device_is_behind || awaits_own_kernels;
  sampled.activity = is_on_device ? SampledActivity::kDevice
                     : wait != 0  ? SampledActivity::kWaiting
                                  : SampledActivity::kCode;
  if (stack_ && (sampled.activity == SampledActivity::kCode || awaits_own_kernels)) {
    QuickStack::Look look = stack_->Take(python_state_);
    sampled.stack = look.id;
    if (!look.frames.empty()) session_.Post(note::SampledStack{look.id, std::move(look.frames)});
    if (is_on_device) {
      // Its host only waits.
    } else if (collecting_flag_ != 0 && Memory::Guarded().Get<int>(collecting_flag_) != 0) {
      sampled.activity = SampledActivity::kGc;
    } else if (look.is_in_library && used_ns < weight_ns / 4) {
      sampled.activity = SampledActivity::kIdle;
    }
  }
  if (sampled.activity != SampledActivity::kWaiting || sampled.starved_us >= 1000)
    session_.events().Write(sampled);
}

}  // namespace lockstep

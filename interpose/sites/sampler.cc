#include "interpose/sites/sampler.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "interpose/sites/frame_search.h"
#include "interpose/sites/stack_description.h"
#include "interpose/sites/thread_activity.h"
#include "interpose/sites/thread_id.h"

namespace lockstep {
namespace {

constexpr int kMaxListedThreads = 4096;
constexpr int kMaxAttempts = 8;

struct PythonThread {
  pid_t id;
  uintptr_t state;
};

using Frames = std::vector<RawFrame>;

bool IsAlive(pid_t thread) { return syscall(SYS_tgkill, getpid(), thread, 0) == 0; }

// Where a pthread_t keeps its thread's id, found by looking for the caller's own. 0 if nowhere.
size_t ThreadIdOffset() {
  constexpr size_t kMaxOffset = 2048;
  const std::string own = Memory::Guarded().Bytes(pthread_self(), kMaxOffset);
  const pid_t id = KernelThreadId();
  for (size_t offset = 0; offset < own.size(); offset += sizeof id) {
    if (std::memcmp(&own[offset], &id, sizeof id) == 0) return offset;
  }
  return 0;
}

// Oldest first.
std::vector<PythonThread> ListPythonThreads(const ObjectReader& reader) {
  const Python& python = reader.python();
  const PythonLayout& layout = reader.layout();
  const Memory memory = reader.memory();
  const uintptr_t interpreter = python.main_interpreter();
  if (interpreter == 0) return {};
  // From 3.11 the main interpreter is static, so Python's own unguarded read of it is safe.
  uintptr_t state = layout.interpreter_threads == PythonLayout::kAbsent
                        ? python.first_thread(interpreter)
                        : memory.Get(interpreter + layout.interpreter_threads);
  // Not the state's own native id, which some versions leave stale in the child of a fork.
  const size_t id_offset = ThreadIdOffset();
  std::vector<PythonThread> threads;
  for (int i = 0; state != 0 && id_offset != 0 && i < kMaxListedThreads; ++i) {
    const auto id = memory.Get<pid_t>(memory.Get(state + layout.thread_handle) + id_offset);
    if (id > 0 && TopFrame(reader, state) != 0) threads.push_back({id, state});
    state = memory.Get(state + layout.thread_next);
  }
  std::reverse(threads.begin(), threads.end());
  return threads;
}

uintptr_t StateOf(const std::vector<PythonThread>& threads, pid_t id) {
  const auto found = std::find_if(threads.begin(), threads.end(),
                                  [id](const PythonThread& thread) { return thread.id == id; });
  return found == threads.end() ? 0 : found->state;
}

// Empty if the chain was seen to be broken.
Frames WalkOnce(const ObjectReader& reader, uintptr_t state) {
  RawStack stack;
  const bool whole = WalkFrames(reader, TopFrame(reader, state), [&](const RawFrame& frame) {
    stack.Add(frame);
    return CodeObject(reader, frame.code).IsValid();
  });
  const std::span<const RawFrame> frames = stack.Finish();
  return whole ? Frames(frames.begin(), frames.end()) : Frames();
}

// The outer frames that stood still between two walks, and the one that ran beneath them.
Frames SteadyPart(const Frames& earlier, const Frames& later) {
  auto [in_earlier, in_later] =
      std::mismatch(earlier.rbegin(), earlier.rend(), later.rbegin(), later.rend());
  if (in_earlier != earlier.rend() && in_later != later.rend() &&
      in_earlier->frame == in_later->frame && in_earlier->code == in_later->code) {
    ++in_later;
  }
  return {in_later.base(), later.end()};
}

// A running thread changes its frames as they are read, so only what two walks agree on is kept.
CallStack SampleStack(const ObjectReader& reader, uintptr_t state, WithValues values) {
  Frames best;
  Frames earlier = WalkOnce(reader, state);
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    Frames later = WalkOnce(reader, state);
    Frames steady = SteadyPart(earlier, later);
    if (steady.size() > best.size()) best = std::move(steady);
    if (!later.empty() && best.size() >= std::max(earlier.size(), later.size())) break;
    if (!later.empty()) earlier = std::move(later);
  }
  CallStack stack = ReadStack(reader, best, values);
  // A frame that has since returned may have lent its slots to another function.
  const size_t still_there = SteadyPart(best, WalkOnce(reader, state)).size();
  std::erase_if(stack.labels,
                [&](const StackLabel& label) { return label.frame + still_there < best.size(); });
  if (still_there < best.size()) stack.values.clear();
  return stack;
}

}  // namespace

std::vector<ThreadSample> SampleThreads(std::span<const pid_t> also) {
  std::optional<ObjectReader> reader;
  if (const Python* python = FindPython().python) reader.emplace(*python, Memory::Guarded());
  const auto python_threads = reader ? ListPythonThreads(*reader) : std::vector<PythonThread>();

  std::vector<ThreadSample> samples;
  const auto sample = [&](pid_t id) {
    const auto same = [id](const ThreadSample& taken) { return taken.thread_id == id; };
    if (samples.size() == kMaxSampledThreads || std::any_of(samples.begin(), samples.end(), same) ||
        !IsAlive(id)) {
      return;
    }
    ThreadActivity activity = ReadThreadActivity(id);
    const uintptr_t state = StateOf(python_threads, id);
    samples.push_back(
        {id, id == getpid(), std::move(activity.name),
         state == 0 ? CallStack() : SampleStack(*reader, state, WithValues{id == getpid()}),
         std::move(activity.slice)});
  };
  sample(getpid());
  for (const pid_t id : also) sample(id);
  for (const PythonThread& thread : python_threads) sample(thread.id);
  return samples;
}

uintptr_t PythonStateOf(pid_t thread) {
  const Python* python = FindPython().python;
  return python == nullptr ? 0 : StateOf(ListPythonThreads({*python, Memory::Guarded()}), thread);
}

std::optional<int64_t> SpawnIndex() {
  const Python* python = FindPython().python;
  if (python == nullptr) return std::nullopt;
  const ObjectReader reader(*python, Memory::Guarded());
  const uintptr_t state = StateOf(ListPythonThreads(reader), getpid());
  for (int attempt = 0; state != 0 && attempt < kMaxAttempts; ++attempt) {
    const uintptr_t frame = FindFrame(reader, TopFrame(reader, state), kSpawnWrapper);
    if (frame != 0) return SpawnIndexOf(reader, frame);
  }
  return std::nullopt;
}

}  // namespace lockstep

#include "interpose/attach/process_watch.h"

#include <pthread.h>

#include "interpose/attach/flight_recorder.h"
#include "interpose/attach/torch_groups.h"
#include "interpose/sites/symbolizer.h"
#include "interpose/sites/thread_activity.h"
#include "interpose/sites/thread_id.h"

namespace lockstep::attach {
namespace {

using Thread = pb::WatchedProcess::Thread;

constexpr int kMaxWatchedThreads = 256;

// Where a pthread_t keeps its thread's id. glibc has not moved it, since debuggers rely on it.
size_t IdOffsetInHandle() {
  constexpr size_t kMaxOffset = 2048;
  size_t offset = kMaxOffset;
  // From the end, since a small id may also be the value of a flag at the start.
  while (offset > 0 && Memory::Guarded().Get<pid_t>(pthread_self() + offset) != KernelThreadId())
    offset -= sizeof(pid_t);
  return offset;
}

// C++'s parameter lists fill several lines, and tell nothing.
std::string WithoutParameters(const std::string& function) {
  size_t start = function.find('(');
  while (start != function.npos && function.compare(start, 10, "(anonymous") == 0)
    start = function.find('(', start + 1);
  return function.substr(0, start);
}

void AddNativeFrames(Symbolizer& symbolizer, const StackSlice& slice, bool has_python,
                     size_t root_bytes, pb::Stack& stack) {
  const auto detail = has_python ? Symbolizer::Detail::kExportedNames : Symbolizer::Detail::kLines;
  for (const NativeFrame& native : symbolizer.Symbolize(symbolizer.Unwind(slice), detail)) {
    pb::Frame& frame = *stack.add_frames();
    frame.set_file(native.file);
    frame.set_line(native.line);
    frame.set_function(WithoutParameters(native.function));
    frame.set_module(native.module.substr(native.module.starts_with('/') ? root_bytes : 0));
  }
}

}  // namespace

ProcessWatch::ProcessWatch(Target& target) : target_(target) {
  if (target.python) frames_.emplace(target);
}

void ProcessWatch::TakeLook() {
  ++looks_;
  stopped_looks_ += StatusOf(target_.pid).value_or(ProcessStatus{}).is_stopped() ? 1 : 0;
  if (!frames_) return;
  const size_t known = threads_.size();
  for (int i = 0; i == 0 || (i <= kMaxRereads && threads_.size() < known); ++i) {
    target_.pages.Forget();
    threads_ = target_.python->Threads();
  }
  for (const InterpreterThread& thread : threads_) {
    Look look = frames_->LookAt(thread.state);
    const auto [entry, is_new] = courses_.try_emplace(thread.state);
    Course& course = entry->second;
    const auto is_gone = [&](const auto& counter) {
      return !look.counters.contains(counter.first);
    };
    for (int i = 0; i < kMaxRereads && std::ranges::any_of(course.last.counters, is_gone); ++i) {
      target_.pages.Forget();
      look = frames_->LookAt(thread.state);
    }
    course.has_moved |= is_new ? looks_ > 1 : look.state != course.last.state;
    for (const auto& [counter, before] : course.last.counters) {
      std::optional<bool>& has_risen = course.has_risen.try_emplace(counter, false).first->second;
      const auto now = look.counters.find(counter);
      if (now == look.counters.end() || now->second < before) has_risen.reset();
      if (has_risen && now->second > before) has_risen = true;
    }
    course.last = std::move(look);
  }
}

std::map<pid_t, InterpreterThread> ProcessWatch::PythonThreadsByInnerId() const {
  std::map<pid_t, InterpreterThread> threads;
  if (!frames_) return threads;
  const size_t offset = IdOffsetInHandle();
  for (const InterpreterThread& thread : threads_)
    threads.emplace(target_.memory().Get<pid_t>(thread.handle + offset), thread);
  return threads;
}

void ProcessWatch::AddThreads(pb::WatchedProcess& process) {
  TakeLook();
  process.set_stopped(stopped_looks_ == looks_);
  Symbolizer symbolizer;
  symbolizer.SetModules(target_.modules.Maps());
  const std::map<pid_t, InterpreterThread> in_python = PythonThreadsByInnerId();
  for (const pid_t id : ListThreads(target_.pid)) {
    const auto python = in_python.find(InnerId(target_.pid, id));
    if (python == in_python.end() && process.threads_size() >= kMaxWatchedThreads) continue;
    Thread& thread = *process.add_threads();
    thread.set_main(id == target_.pid);
    if (python != in_python.end()) {
      const uintptr_t state = python->second.state;
      const Course& course = courses_[state];
      const bool advances = std::ranges::any_of(
          course.has_risen, [](const auto& entry) { return entry.second.value_or(false); });
      thread.set_handle(python->second.handle);
      thread.set_motion(advances           ? Thread::ADVANCES
                        : course.has_moved ? Thread::MOVES
                                           : Thread::STILL);
      *thread.mutable_stack() = course.last.stack;
      if (auto handled = frames_->Handled(state)) *thread.mutable_handling() = std::move(*handled);
      if (!course.has_moved) still_threads_[process.threads_size() - 1] = state;
    }
    const ThreadActivity activity = ReadThreadActivity(FolderOf(target_.pid), target_.pages, id);
    thread.set_activity(activity.name);
    AddNativeFrames(symbolizer, activity.slice, frames_.has_value(), target_.modules.root().size(),
                    *thread.mutable_stack());
  }
}

void ProcessWatch::AddTorch(pb::WatchedProcess& process) {
  if (!frames_) return;
  for (auto& group : TorchGroups(*target_.python)) *process.add_groups() = std::move(group);
  for (const auto& [index, state] : still_threads_) {
    std::optional<pb::WatchedProcess::Group> group = GroupBeingJoined(*target_.python, state);
    if (!group) continue;
    group->set_joining_thread(index);
    *process.add_groups() = std::move(*group);
  }
  if (auto calls = ReadFlightRecorders(target_, *frames_))
    *process.mutable_calls() = std::move(*calls);
}

}  // namespace lockstep::attach

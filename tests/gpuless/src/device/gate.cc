#include "device/gate.h"

#include <chrono>

namespace gpuless {
namespace {

struct Gate {
  CUstream stream;
  bool open = false;
  Task task = nullptr;
};

struct Gating {
  std::mutex mutex;
  std::condition_variable opened;
  std::shared_ptr<Gate> last;
};

std::atomic<bool> enabled{false};

Gating& gating() {
  static auto* state = new Gating;
  return *state;
}

void pass(Gate& gate) {
  {
    std::unique_lock lock(gating().mutex);
    gating().opened.wait_for(lock, std::chrono::seconds(1), [&] { return gate.open; });
    gate.open = true;
  }
  if (gate.task) gate.task();
}

// Needs the mutex.
void replace_last(std::shared_ptr<Gate> gate) {
  if (gating().last) gating().last->open = true;
  gating().last = std::move(gate);
  gating().opened.notify_all();
}

}  // namespace

void start_gating_events() { enabled = true; }

Marker submit_behind_gate(CUstream stream, Task task) {
  if (!enabled) return stream->submit(std::move(task));
  const auto gate = std::make_shared<Gate>(Gate{stream});
  const Marker marker = stream->submit([gate, task = std::move(task)] {
    pass(*gate);
    if (task) task();
  });
  const std::lock_guard lock(gating().mutex);
  replace_last(gate);
  return marker;
}

void open_gate() {
  if (!enabled) return;
  const std::lock_guard lock(gating().mutex);
  replace_last(nullptr);
}

bool run_at_gate(CUstream stream, const Task& task) {
  enabled = false;
  const std::lock_guard lock(gating().mutex);
  Gate* const gate = gating().last.get();
  const bool shut = gate && !gate->open && gate->stream == stream;
  if (shut) gate->task = task;
  replace_last(nullptr);
  return shut;
}

}  // namespace gpuless

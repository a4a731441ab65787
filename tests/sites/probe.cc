// Stands in for the shim: a library that Python programs load with ctypes. Answers are JSON.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "interpose/sites/call_site.h"
#include "interpose/sites/calling_thread.h"
#include "interpose/sites/fatal_exception.h"
#include "interpose/sites/real_dlsym.h"
#include "interpose/sites/sampler.h"

namespace lockstep {

void* RealDlsym(void* handle, const char* name) { return dlsym(handle, name); }

namespace {

using nlohmann::json;

// Outlives the process's exit, as the shim's sink does.
struct Definitions final : SiteSink {
  void DefineSite(uint32_t id, const SiteDefinition& site) override {
    const std::lock_guard lock(mutex);
    sites[id] = site;
  }
  void DefineText(uint32_t id, std::string_view text) override {
    const std::lock_guard lock(mutex);
    texts[id] = text;
  }
  void StartGeneration(uint32_t /*first_id*/) override { ++generations; }

  std::mutex mutex;
  std::map<uint32_t, SiteDefinition> sites;
  std::map<uint32_t, std::string> texts;
  std::atomic<int> generations = 0;
} * definitions;

std::thread* sampling_thread;
std::string last_sample;

template <typename T>
json ToJson(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

json ToJson(const CallStack& stack) {
  json result{{"frames", json::array()}, {"labels", json::array()}};
  for (const PythonFrame& frame : stack.frames) {
    result["frames"].push_back({{"file", frame.file},
                                {"function", frame.function},
                                {"line", frame.line},
                                {"loops", frame.loops}});
  }
  for (const StackLabel& label : stack.labels) {
    const json value = std::visit([](const auto& held) { return json(held); }, label.value);
    result["labels"].push_back(json::array({label.frame, label.name, value}));
  }
  for (const PlainValue& value : stack.values)
    result["values"][value.is_length ? "len(" + value.name + ")" : value.name] = value.value;
  result["native"] = stack.native.size();
  return result;
}

json ToJson(const CapturedSite& captured) {
  const std::lock_guard lock(definitions->mutex);
  const SiteDefinition& site = definitions->sites.at(captured.site);
  CallStack stack{site.frames, {}, site.native};
  for (size_t i = 0; i < captured.label_count; ++i) {
    const LabelName& name = site.label_names.at(captured.label_names[i]);
    StackLabel label{name.frame, name.name, captured.label_values[i]};
    if (captured.text_mask >> i & 1) label.value = definitions->texts.at(captured.label_values[i]);
    stack.labels.push_back(label);
  }
  json result = ToJson(stack);
  if (const auto& handled = site.handled)
    result["handled"] =
        json::array({handled->type, handled->raised_at.function, handled->raised_at.line});
  result["site"] = captured.site;
  result["user"] = captured.has_user_frame;
  result["defined"] = definitions->sites.size() + definitions->texts.size();
  result["generations"] = definitions->generations.load();
  return result;
}

json ToJson(const std::vector<ThreadSample>& samples) {
  json threads = json::array();
  for (const ThreadSample& sample : samples) {
    json& thread = threads.emplace_back(ToJson(sample.stack));
    thread["id"] = sample.thread_id;
    thread["main"] = sample.main;
    thread["activity"] = sample.activity;
    thread["slice"] = sample.slice.bytes.size();
  }
  return threads;
}

const char* Answer(const json& value) {
  thread_local std::string text;
  text = value.dump();
  return text.c_str();
}

void PrintException(const FatalException& exception) {
  json result = ToJson(exception.stack);
  result["type"] = exception.type;
  result["message"] = exception.message;
  result["spawn_index"] = ToJson(exception.spawn_index);
  dprintf(STDOUT_FILENO, "%s\n", result.dump().c_str());
}

}  // namespace

extern "C" {

int probe_sampled;

void probe_start() {
  StartSites(definitions = new Definitions);
  pthread_atfork(nullptr, nullptr, [] {
    ResetSitesAfterFork();
    definitions->sites.clear();
    definitions->texts.clear();
  });
}

const char* probe_capture() { return Answer(ToJson(CaptureSite())); }
const char* probe_current_stack() { return Answer(ToJson(CurrentStack(WithValues::kYes))); }
const char* probe_limitation() { return Answer(PythonLimitation()); }
const char* probe_spawn_index() { return Answer(ToJson(SpawnIndex())); }
const char* probe_sample() { return Answer(ToJson(SampleThreads())); }
void probe_forget() { ForgetSites(); }
int probe_watch() { return WatchFatalExceptions(PrintException); }

// Captures while another thread holds the GIL, and has freed the page at `address`, if that is set.
const char* probe_capture_beside_thread(uintptr_t address) {
  void* const page = reinterpret_cast<void*>(address & ~uintptr_t{4095});
  std::atomic<bool> is_held = false;
  std::thread other([&] {
    const int state = reinterpret_cast<int (*)()>(dlsym(nullptr, "PyGILState_Ensure"))();
    if (address != 0) mprotect(page, 1, PROT_NONE);
    is_held = true;
    while (is_held) usleep(100);
    if (address != 0) mprotect(page, 1, PROT_READ | PROT_WRITE);
    reinterpret_cast<void (*)(int)>(dlsym(nullptr, "PyGILState_Release"))(state);
  });
  while (!is_held) usleep(100);
  const CapturedSite site = CaptureSite();
  is_held = false;
  other.join();
  return Answer(ToJson(site));
}

void probe_repeat(long captures) {
  while (captures-- > 0) CaptureSite();
}

const char* probe_local(const char* function, const char* name) {
  const std::optional<FrameLocals> locals = FrameLocals::Find(function);
  if (!locals) return Answer(nullptr);
  return Answer({{"int", ToJson(locals->Int(name))},
                 {"text", ToJson(locals->Text(name))},
                 {"ints", ToJson(locals->Ints(name))},
                 {"ms", ToJson(locals->Milliseconds(name))}});
}

// Samples from a native thread until the main one is seen in `function` with this activity, and
// then sets probe_sampled.
void probe_sample_until(const char* function, const char* activity) {
  sampling_thread =
      new std::thread([function = std::string(function), activity = std::string(activity)] {
        for (;; std::this_thread::yield()) {
          const std::vector<ThreadSample> samples = SampleThreads();
          const ThreadSample& main = samples.at(0);
          if (main.activity != activity || main.stack.frames.empty() ||
              main.stack.frames[0].function != function) {
            continue;
          }
          last_sample = ToJson(samples).dump();
          std::atomic_ref(probe_sampled).store(1);
          return;
        }
      });
}

const char* probe_await_sample() {
  sampling_thread->join();
  return last_sample.c_str();
}

}  // extern "C"
}  // namespace lockstep

// What NVML says of the rank's GPUs. It comes with the driver, so it is loaded at run time.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <utility>

#include "interpose/sender/host_source.h"
#include "proto/environment.h"

namespace lockstep {
namespace {

// The little of nvml.h that is used. The tests' stand-in is compiled against the real header.
namespace nvml {

enum Result : int { kSuccess = 0, kAbsent = 13, kGpuIsLost = 15 };
constexpr uint64_t kXidEvent = 8;
constexpr int kUncorrected = 1;
constexpr int kSinceDriverLoad = 0;

struct Event {
  void* device;
  uint64_t type;
  uint64_t data;
  uint32_t instances[2];
};

struct ProcessInfo {
  uint32_t pid;
  uint64_t memory;
  uint32_t instances[2];
};

}  // namespace nvml

// Those for which NVIDIA's catalogue asks for a reset or a repair: uncorrectable memory errors,
// NVLink, the bus and the firmware. Others, such as 13, 31 and 43, mostly come from a program.
constexpr std::array<uint64_t, 10> kHardwareXids{48, 62, 64, 74, 79, 94, 95, 119, 120, 140};

// The power cap is left out: a GPU at full load is meant to reach it.
constexpr std::array<std::pair<uint64_t, const char*>, 4> kThrottleReasons{
    {{0x40, "HwThermalSlowdown"},
     {0x80, "HwPowerBrakeSlowdown"},
     {0x08, "HwSlowdown"},
     {0x20, "SwThermalSlowdown"}}};

class Gpus {
 public:
  explicit Gpus(pid_t rank) : rank_(rank) {}

  HostReading operator()(const Occasion& /*occasion*/) {
    if (!failure_) failure_ = Start();
    if (!failure_->empty()) return {.unread_because = *failure_};
    if (std::ranges::none_of(gpus_, &Gpu::is_ranks)) {
      for (Gpu& gpu : gpus_) gpu.is_ranks = RunsRank(gpu);
    }
    // In a container NVML may list other pids than ours, but then it shows only the job's GPUs.
    const bool is_placed = std::ranges::any_of(gpus_, &Gpu::is_ranks);
    HostReading reading;
    for (Gpu& gpu : gpus_) {
      if (gpu.is_ranks || !is_placed) LookAt(gpu, reading);
    }
    constexpr int kMostEvents = 64;
    nvml::Event event{};
    for (int taken = 0; taken < kMostEvents && events_ != nullptr &&
                        Call("nvmlEventSetWait_v2", events_, &event, 0U) == nvml::kSuccess;
         ++taken) {
      const auto gpu = std::ranges::find(gpus_, event.device, &Gpu::handle);
      if (gpu == gpus_.end() || (is_placed && !gpu->is_ranks)) continue;
      const std::string text =
          "NVML reported Xid " + std::to_string(event.data) + " on " + gpu->name;
      if (std::ranges::count(reading.signs, text, &HostReading::Sign::text) == 0)
        reading.signs.push_back(
            {HostSymptom::GPU_FAULT, text, "", std::ranges::count(kHardwareXids, event.data) == 0});
    }
    if (events_ == nullptr) reading.unread_because = "it offers no Xids here";
    return reading;
  }

 private:
  struct Gpu {
    void* handle = nullptr;
    std::string name;
    bool is_ranks = false;
    bool has_answered = false;
    std::optional<uint64_t> ecc_errors;
  };

  template <typename... Arguments>
  int Call(const char* function, Arguments... arguments) const {
    const auto found = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
    return found == nullptr ? nvml::kAbsent : found(arguments...);
  }

  // Returns why it cannot be used, if so.
  std::string Start() {
    const std::string named = Variable("LOCKSTEP_NVML");
    library_ = dlopen(named.empty() ? "libnvidia-ml.so.1" : named.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library_ == nullptr) return "its library cannot be loaded";
    unsigned count = 0;
    int result = Call("nvmlInit_v2");
    if (result == nvml::kSuccess) result = Call("nvmlDeviceGetCount_v2", &count);
    if (result != nvml::kSuccess) return "it fails to start, with error " + std::to_string(result);
    void* events = nullptr;
    Call("nvmlEventSetCreate", &events);
    for (unsigned index = 0; index < count; ++index) {
      Gpu gpu{.name = "GPU " + std::to_string(index)};
      if (Call("nvmlDeviceGetHandleByIndex_v2", index, &gpu.handle) != nvml::kSuccess) continue;
      if (events != nullptr &&
          Call("nvmlDeviceRegisterEvents", gpu.handle, nvml::kXidEvent, events) == nvml::kSuccess)
        events_ = events;
      gpus_.push_back(std::move(gpu));
    }
    return gpus_.empty() ? "it shows no GPU" : "";
  }

  bool RunsRank(const Gpu& gpu) const {
    std::array<nvml::ProcessInfo, 128> processes{};
    unsigned count = processes.size();
    return Call("nvmlDeviceGetComputeRunningProcesses_v3", gpu.handle, &count, processes.data()) ==
               nvml::kSuccess &&
           std::ranges::count(processes, static_cast<uint32_t>(rank_), &nvml::ProcessInfo::pid) > 0;
  }

  void LookAt(Gpu& gpu, HostReading& reading) const {
    uint64_t reasons = 0;
    // The older name is the only one before driver 535.
    int result = Call("nvmlDeviceGetCurrentClocksEventReasons", gpu.handle, &reasons);
    if (result == nvml::kAbsent)
      result = Call("nvmlDeviceGetCurrentClocksThrottleReasons", gpu.handle, &reasons);
    if (result == nvml::kGpuIsLost && gpu.has_answered)
      reading.signs.push_back({HostSymptom::GPU_FAULT,
                               "NVML says that " + gpu.name + " has fallen off the bus", gpu.name});
    gpu.has_answered |= result == nvml::kSuccess;
    const auto reason = std::ranges::find_if(
        kThrottleReasons, [&](const auto& each) { return (reasons & each.first) != 0; });
    if (result == nvml::kSuccess && reason != kThrottleReasons.end())
      reading.signs.push_back({HostSymptom::GPU_THROTTLED,
                               "NVML shows " + std::string(reason->second) + " on " + gpu.name,
                               gpu.name});

    uint64_t errors = 0;
    if (Call("nvmlDeviceGetTotalEccErrors", gpu.handle, nvml::kUncorrected, nvml::kSinceDriverLoad,
             &errors) != nvml::kSuccess)
      return;
    const uint64_t before = std::exchange(gpu.ecc_errors, errors).value_or(errors);
    if (errors > before) {
      reading.signs.push_back(
          {HostSymptom::GPU_FAULT, "NVML's count of uncorrected ECC errors on " + gpu.name +
                                       " rose from " + std::to_string(before) + " to " +
                                       std::to_string(errors)});
    }
  }

  pid_t rank_;
  void* library_ = nullptr;
  void* events_ = nullptr;
  std::optional<std::string> failure_;
  std::vector<Gpu> gpus_;
};

}  // namespace

HostSource NvmlSource(pid_t rank) { return Gpus(rank); }

}  // namespace lockstep

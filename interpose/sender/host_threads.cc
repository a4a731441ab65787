// Threads of a quiet rank that the kernel holds, or that get no CPU.
#include <algorithm>
#include <array>
#include <map>

#include "interpose/ring/shared_memory.h"
#include "interpose/sender/host_source.h"
#include "interpose/sender/kernel_files.h"

namespace lockstep {
namespace {

// A vfork's parent and a paused container sleep in this way too, and nothing is wrong.
constexpr std::array kHarmlessSleeps{"vfork", "clone", "do_fork", "refrigerator"};
// Kernel functions that wait for a disk or a GPU of this host.
constexpr std::array kLocalSleeps{"ext4", "xfs", "jbd2", "blk_", "nv_", "os_acquire", "uvm_"};

template <typename Words>
bool HasAnyOf(const std::string& text, const Words& words) {
  return std::ranges::any_of(words, [&](const char* word) { return text.find(word) != text.npos; });
}

struct BlockedFile {
  std::string path;
  bool is_local = false;
};

// The file of the system call that a thread is in, where its first argument is a descriptor.
std::optional<BlockedFile> FileOfCall(const std::filesystem::path& thread) {
  constexpr std::array kCallsOnFiles{SYS_read,  SYS_write,    SYS_pread64, SYS_pwrite64,
                                     SYS_readv, SYS_writev,   SYS_fsync,   SYS_fdatasync,
                                     SYS_ioctl, SYS_ftruncate};
  const std::vector<std::string> call = SplitAt(KernelText(thread / "syscall"), ' ');
  if (call.size() < 2 ||
      std::ranges::count(kCallsOnFiles, NumberAfter(call[0]).value_or(UINT32_MAX)) == 0)
    return std::nullopt;
  const std::string fd = std::to_string(std::strtoul(call[1].c_str(), nullptr, 16));
  std::error_code error;
  BlockedFile file{std::filesystem::read_symlink(thread / "fd" / fd, error)};
  if (error) return std::nullopt;
  const std::vector<Mount> mounts = OwnMounts();
  const Mount* mount = MountOf(file.path, mounts);
  file.is_local = mount != nullptr && mount->IsLocal();
  return file;
}

class RankThreads {
 public:
  explicit RankThreads(pid_t rank) : rank_(rank) {}

  HostReading operator()(const Occasion& occasion) {
    HostReading reading;
    if (occasion.has_ended) return reading;
    LookForStarvation(occasion, reading);
    std::map<std::string, Sleep> sleeps;
    if (occasion.is_quiet) {
      const std::vector<std::filesystem::path> threads = EntriesOf(ProcOf(rank_) / "task");
      if (threads.empty()) reading.unread_because = "no /proc";
      for (const std::filesystem::path& thread : threads) LookAt(thread, occasion, sleeps, reading);
    }
    sleeps_ = std::move(sleeps);
    return reading;
  }

 private:
  struct Sleep {
    uint64_t switches = 0;
    uint64_t since_ns = 0;
  };

  void LookForStarvation(const Occasion& occasion, HostReading& reading) {
    constexpr uint64_t kLeastPercent = 60;
    const uint64_t span_ns = occasion.now_ns - read_ns_;
    const uint64_t queued_ns =
        NumberAfter(KernelText(ProcOf(rank_) / "schedstat"), " ").value_or(queued_ns_);
    const uint64_t percent = 100 * (queued_ns - queued_ns_) / std::max(span_ns, kSecond);
    if (occasion.is_quiet && percent >= kLeastPercent) {
      reading.signs.push_back({HostSymptom::CPU_STARVED,
                               "schedstat shows the main thread waiting for a CPU " +
                                   std::to_string(std::min<uint64_t>(percent, 100)) +
                                   "% of the time",
                               "CPU", false, false, read_ns_});
    }
    read_ns_ = occasion.now_ns;
    queued_ns_ = queued_ns;
  }

  // A thread that is merely busy with a disk is in this state at every look too, but wakes between.
  void LookAt(const std::filesystem::path& thread, const Occasion& occasion,
              std::map<std::string, Sleep>& sleeps, HostReading& reading) const {
    const std::string status = KernelText(thread / "status");
    if (status.find("\nState:\tD") == status.npos) return;
    const std::string id = thread.filename();
    Sleep& sleep = sleeps[id] = {NumberAfter(status, "\nvoluntary_ctxt_switches:").value_or(0),
                                 occasion.now_ns};
    if (const auto known = sleeps_.find(id);
        known != sleeps_.end() && known->second.switches == sleep.switches)
      sleep = known->second;
    if (occasion.now_ns - sleep.since_ns < kSecond / 2) return;
    const std::string function = KernelText(thread / "wchan");
    if (HasAnyOf(function, kHarmlessSleeps)) return;
    const bool is_main = id == std::to_string(rank_);
    const std::optional<BlockedFile> file = FileOfCall(thread);
    // A page fault or an open may wait for any file, so only what is known to be here is the
    // host's.
    const bool is_local = file ? file->is_local : HasAnyOf(function, kLocalSleeps);
    reading.signs.push_back(
        {HostSymptom::UNINTERRUPTIBLE,
         (is_main ? "the main thread" : "thread " + id) + " is in state D" +
             (function.size() > 1 ? " in " + function : "") + (file ? ", on " + file->path : ""),
         id + "/" + std::to_string(sleep.switches), !is_main, !is_local, sleep.since_ns});
  }

  pid_t rank_;
  std::map<std::string, Sleep> sleeps_;
  uint64_t read_ns_ = 0;
  uint64_t queued_ns_ = 0;
};

}  // namespace

HostSource ThreadSource(pid_t rank) { return RankThreads(rank); }

}  // namespace lockstep

#include "interpose/sender/rank_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>

#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

constexpr int kMaxAncestors = 8;
constexpr uint64_t kExecConfirmedAfter = 500 * kMillisecond;
constexpr long kPidfdSendSignal = 424;
constexpr unsigned long kExitingFlag = 4;

// Fields of /proc/PID/stat, as proc(5) numbers them.
enum StatField { kState = 3, kParent = 4, kFlags = 9, kThreads = 20, kExitCode = 52 };

// Linux 6.15's pidfd_info, which few headers have yet.
struct PidfdInfo {
  static constexpr uint64_t kExit = 8;
  uint64_t mask = kExit;
  uint64_t cgroup = 0;
  uint32_t ids[11] = {};
  int32_t wait_status = 0;
};
constexpr unsigned long kPidfdGetInfo = _IOWR(0xff, 11, PidfdInfo);

int OpenStat(uint32_t pid) {
  return open(("/proc/" + std::to_string(pid) + "/stat").c_str(), O_RDONLY | O_CLOEXEC);
}

}  // namespace

RankProcess::RankProcess(SharedMemory& shared)
    : shared_(shared),
      pidfd_(fcntl(kRankPidFd, F_GETFD) >= 0 ? kRankPidFd : -1),
      stat_fd_(OpenStat(shared.pid)) {}

pb::Process RankProcess::Describe() const {
  pb::Process process;
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  process.set_host(ValidUtf8(host));
  process.set_pid(shared_.pid);
  process.set_started_at_us(shared_.started_unix_ns / 1000);
  process.set_started_monotonic_us(shared_.started_ns / 1000);
  process.set_command(
      ValidUtf8({shared_.command, strnlen(shared_.command, sizeof shared_.command)}));
  for (uint32_t pid = shared_.parent_pid; pid != 0 && process.ancestors_size() < kMaxAncestors;) {
    process.add_ancestors(pid);
    const int fd = OpenStat(pid);
    pid = ReadStatus(fd).value_or(Status{}).parent;
    if (fd >= 0) close(fd);
  }
  return process;
}

std::optional<RankProcess::Status> RankProcess::ReadStatus(int stat_fd) {
  char text[2048];
  const ssize_t size = pread(stat_fd, text, sizeof text - 1, 0);
  if (size <= 0) return std::nullopt;
  text[size] = '\0';
  Status status;
  const char* name_end = std::strrchr(text, ')');
  const char* space = name_end != nullptr ? name_end + 1 : nullptr;
  for (int field = kState; space != nullptr; ++field, space = std::strchr(space + 1, ' ')) {
    const auto number = [space] { return std::strtoul(space + 1, nullptr, 10); };
    if (field == kState) status.state = space[1];
    if (field == kParent) status.parent = number();
    if (field == kFlags) status.exiting = (number() & kExitingFlag) != 0;
    if (field == kThreads) status.threads = number();
    if (field == kExitCode) status.wait_status = static_cast<int>(number());
  }
  return status;
}

void RankProcess::Look() {
  const std::optional<Status> status = ReadStatus(stat_fd_);
  if (HasEnded(status)) {
    end_ = HowItEnded();
    return;
  }
  if (!status) return;
  stopped_looks_ = status->state == 'T' || status->state == 't' ? stopped_looks_ + 1 : 0;
  if (!shared_.rank_lifeline.Broken()) {
    // The main thread has called pthread_exit, and only the shim's threads are left beside it.
    if (status->state == 'Z' && status->threads == 1 + shared_.own_threads) {
      shared_.job_threads_gone = true;
      shared_.bell.Ring();
    }
  } else if (status->exiting) {
    shim_gone_ns_ = 0;
  } else if (shim_gone_ns_ == 0) {
    shim_gone_ns_ = NowNs();
  } else if (NowNs() > shim_gone_ns_ + kExecConfirmedAfter && !shared_.switched_off) {
    end_.emplace().set_exit_code(0);  // It lives on as another program.
  }
}

bool RankProcess::HasEnded(const std::optional<Status>& status) const {
  pollfd ended{pidfd_, POLLIN, 0};
  if (pidfd_ >= 0) return poll(&ended, 1, 0) == 1;
  if (stat_fd_ < 0) return kill(shared_.pid, 0) != 0 && errno == ESRCH;
  return !status || (status->state == 'Z' && status->threads <= 1);
}

pb::End RankProcess::HowItEnded() const {
  // A zombie's status is in /proc. Once its parent has reaped it, only the pidfd has it.
  const std::optional<Status> zombie = ReadStatus(stat_fd_);
  std::optional<int> wait_status = zombie ? zombie->wait_status : std::nullopt;
  PidfdInfo info;
  if (ioctl(pidfd_, kPidfdGetInfo, &info) == 0 && (info.mask & PidfdInfo::kExit) != 0) {
    wait_status = info.wait_status;
  }
  pb::End end;
  // /proc shows 0 to a reader that may not trace the process, so the shim's note then counts.
  const uint32_t noted = shared_.exit_status;
  if (wait_status && WIFSIGNALED(*wait_status)) {
    end.set_signal(WTERMSIG(*wait_status));
  } else if (wait_status && (*wait_status != 0 || noted == 0)) {
    end.set_exit_code(WEXITSTATUS(*wait_status));
  } else if (noted != 0) {
    end.set_exit_code(noted - SharedMemory::kExited);
  }
  return end;
}

void RankProcess::Signal(int number) const {
  if (pidfd_ >= 0) {
    syscall(kPidfdSendSignal, pidfd_, number, nullptr, 0);
  } else if (ReadStatus(stat_fd_)) {
    kill(shared_.pid, number);
  }
}

}  // namespace lockstep

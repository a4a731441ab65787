#include "collector/supervisor/collector_process.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>
#include <utility>

#include "collector/session/display.h"
#include "proto/sockets.h"

namespace lockstep {
namespace {

using ChildPhase = ChildStatus::Phase;

constexpr std::chrono::seconds kSilentAfter{10};
// The last check, the disk and the hooks each take a while.
constexpr std::chrono::seconds kLongestConclusion{30};
constexpr std::chrono::milliseconds kStartPollInterval{100};
constexpr int kReapAttempts = 500;

// A full pipe or a paused terminal must not keep signals from the job.
bool CanWriteToStderr() {
  pollfd output{STDERR_FILENO, POLLOUT, 0};
  return poll(&output, 1, 0) == 1;
}

}  // namespace

CollectorProcess::CollectorProcess(const std::string& local_address, const RunOptions& options,
                                   const Display& display)
    : outage_file_(OutageFileOf(local_address)), display_(display) {
  std::array ends{-1, -1};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0) {
    pid_ = fork();
    if (pid_ == 0) {
      close(ends[0]);
      RunCollectorChild(ends[1], local_address, options, display);
    }
  }
  is_running_ = pid_ > 0;
  is_reaped_ = !is_running_;
  if (!is_running_) SayOutage(fmt::format("could not start ({})", std::strerror(errno)));
  close(ends[1]);
  socket_ = ends[0];
  AwaitStart();
}

CollectorProcess::~CollectorProcess() {
  if (socket_ >= 0) close(socket_);
  Signal(SIGKILL);
  // Not for ever: a process cannot end while one of its threads waits for a disk that hangs.
  for (int attempt = 0; !is_reaped_ && attempt < kReapAttempts; ++attempt) {
    is_reaped_ = waitpid(pid_, nullptr, WNOHANG) != 0;
    if (!is_reaped_) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void CollectorProcess::AwaitStart() {
  while (is_running_ && status_.phase == ChildPhase::kStarting) {
    pollfd news{socket_, POLLIN, 0};
    poll(&news, 1, kStartPollInterval.count());
    Update(kStartPollInterval);
    if (int status = 0; waitpid(pid_, &status, WNOHANG) == pid_) NoteEnd(status);
    KillIfSilent();
  }
  if (status_.phase == ChildPhase::kBadOptions) throw InputError(status_.reason);
}

void CollectorProcess::Receive() {
  ChildStatus status;
  while (socket_ >= 0) {
    const ssize_t bytes = recv(socket_, &status, sizeof status, MSG_DONTWAIT);
    if (bytes < 0 && errno == EAGAIN) break;
    // It ended with an order unread. Its last words come after this error.
    if (bytes < 0 && errno == ECONNRESET) continue;
    if (bytes != sizeof status) {
      close(std::exchange(socket_, -1));
      break;
    }
    status_ = status;
    silence_ = {};
    if (is_running_ && std::exchange(has_said_outage_, false)) {
      unlink(outage_file_.c_str());
      if (CanWriteToStderr()) display_.say("the collector answers again");
    }
  }
  if (status_.phase == ChildPhase::kFailed) GiveUp(fmt::format("failed ({})", status_.reason));
  if (status_.phase == ChildPhase::kDone || status_.phase == ChildPhase::kBadOptions)
    is_running_ = false;
}

void CollectorProcess::Update(std::chrono::milliseconds waited) {
  silence_ += waited;
  Receive();
  const auto limit = status_.phase < ChildPhase::kConcluding ? kSilentAfter : kLongestConclusion;
  if (!is_running_ || silence_ < limit) return;
  // It is left alive, since it may only be stopped or starved, and loses nothing by that.
  SayOutage("does not answer");
  if (is_concluding_) KillIfSilent();
}

void CollectorProcess::NoteEnd(int wait_status) {
  is_reaped_ = true;
  Receive();
  GiveUp(WIFSIGNALED(wait_status) ? fmt::format("died of signal {} ({})", WTERMSIG(wait_status),
                                                strsignal(WTERMSIG(wait_status)))
                                  : fmt::format("exited with code {}", WEXITSTATUS(wait_status)));
}

void CollectorProcess::NoteInterruption(int signal) const {
  Send({ChildOrder::Kind::kNoteSignal, static_cast<uint32_t>(signal)});
}

void CollectorProcess::Signal(int number) const {
  if (!is_reaped_) kill(pid_, number);
}

void CollectorProcess::KillIfSilent() {
  if (!has_said_outage_) return;
  Signal(SIGKILL);
  is_running_ = false;
}

void CollectorProcess::Conclude(std::chrono::milliseconds patience) {
  is_concluding_ = true;
  Send(
      {ChildOrder::Kind::kConclude, static_cast<uint32_t>(std::max<int64_t>(patience.count(), 0))});
}

void CollectorProcess::Send(ChildOrder order) const {
  send(socket_, &order, sizeof order, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void CollectorProcess::GiveUp(const std::string& what_happened) {
  if (std::exchange(is_running_, false)) SayOutage(what_happened);
}

void CollectorProcess::SayOutage(const std::string& what_happened) {
  if (std::exchange(has_said_outage_, true)) return;
  const std::ofstream outage(outage_file_);
  if (CanWriteToStderr())
    display_.say("the collector " + what_happened +
                 "; the job goes on, and its calls are unchecked");
}

}  // namespace lockstep

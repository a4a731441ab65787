#include "collector/supervisor/collector_child.h"

#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <optional>
#include <string_view>

#include "collector/session/descriptors.h"
#include "collector/supervisor/collector_or_relay.h"

namespace lockstep {
namespace {

class CollectorChild {
 public:
  explicit CollectorChild(int socket) : socket_(socket) {}

  void Run(const std::string& local_address, const RunOptions& options, const Display& display) {
    try {
      CollectorOrRelay collector(local_address, options, display);
      Serve(collector);
    } catch (const InputError& error) {
      return Fail(status_.phase == Phase::kStarting ? Phase::kBadOptions : Phase::kFailed,
                  error.what());
    } catch (const std::exception& error) {
      return Fail(Phase::kFailed, error.what());
    }
    Tell(Phase::kDone);  // Only now have the hooks had their time.
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Phase = ChildStatus::Phase;
  static constexpr std::chrono::milliseconds kSignOfLifeInterval{900};

  void Serve(CollectorOrRelay& collector) {
    status_.keeps_trace = collector.keeps_trace();
    Tell(Phase::kRunning);
    // A step comes between an order and the conclusion, so that a last signal is heeded.
    do {
      if (!TakeOrders(collector)) return;
      const bool aborts_job =
          collector.Step(conclude_by_ && !collector.IsNeeded() ? always_ready_ : socket_);
      status_.aborts_job |= aborts_job;
      if (aborts_job || Clock::now() - told_at_ >= kSignOfLifeInterval) Tell(Phase::kRunning);
    } while (!conclude_by_ || (collector.IsNeeded() && Clock::now() < *conclude_by_));

    Tell(Phase::kConcluding);
    if (const std::optional<Report> report = collector.Conclude()) {
      status_.has_findings = !report->findings.empty();
      status_.has_fault = report->verdict == Verdict::kFault;
      if (status_.has_findings) status_.worst = report->findings.front().severity;
    }
    status_.has_concluded = true;
    Tell(Phase::kConcluded);
  }

  // False once `lockstep run` has gone.
  bool TakeOrders(CollectorOrRelay& collector) {
    ChildOrder order;
    ssize_t bytes = 0;
    while ((bytes = recv(socket_, &order, sizeof order, MSG_DONTWAIT)) == sizeof order) {
      if (order.kind == ChildOrder::Kind::kNoteSignal) {
        collector.NoteInterruption(order.value);
      } else {
        conclude_by_ = Clock::now() + std::chrono::milliseconds(order.value);
      }
    }
    return bytes < 0 && errno == EAGAIN;
  }

  void Fail(Phase phase, std::string_view reason) {
    reason.copy(status_.reason, sizeof status_.reason - 1);
    Tell(phase);
  }

  void Tell(Phase phase) {
    status_.phase = phase;
    told_at_ = Clock::now();
    send(socket_, &status_, sizeof status_, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  const int socket_;
  const int always_ready_ = eventfd(1, EFD_CLOEXEC);  // To take a step without waiting.
  ChildStatus status_;
  Clock::time_point told_at_;
  std::optional<Clock::time_point> conclude_by_;
};

}  // namespace

void RunCollectorChild(int socket, const std::string& local_address, const RunOptions& options,
                       const Display& display) {
  prctl(PR_SET_NAME, "lockstep-collector");
  // The other signals stay blocked: a job that is being shut down is when it has most to tell.
  sigset_t faults;
  sigemptyset(&faults);
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigaddset(&faults, number);
  sigprocmask(SIG_UNBLOCK, &faults, nullptr);
  AllowAllDescriptors();
  CollectorChild(socket).Run(local_address, options, display);
  _exit(0);
}

}  // namespace lockstep

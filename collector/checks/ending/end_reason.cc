#include "collector/checks/ending/end_reason.h"

#include <algorithm>

#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

constexpr uint32_t kShellSignalBase = 128;

ExceptionMeaning MeaningOf(const Process::Exception& exception) {
  return MeaningOf(exception.type, exception.message);
}

bool WasAskedToEnd(const Process& process, Micros by_us) {
  if (!process.signalled) return false;
  const Micros since = process.started_host_us + by_us - process.signalled->host_us;
  const bool obeyed_notice = process.end && !process.exception;
  return since >= 0 && since <= thresholds::kSignalLasts &&
         (obeyed_notice || !IsNotice(process.signalled->signal));
}

bool HasCallPastTimeout(const Process& process) {
  return std::ranges::any_of(process.pending, [&](const PendingCall& call) {
    const Micros timeout = call.sequence->member->group->timeout;
    return call.observed && timeout > 0 && process.now_us - call.entered_us >= timeout;
  });
}

}  // namespace

// A handler that cleans up first often reports the signal in the shell's way.
std::optional<uint32_t> OutsideSignalOf(const Process& process) {
  if (process.exception) {
    const ExceptionMeaning meaning = MeaningOf(*process.exception);
    if (meaning == ExceptionMeaning::kCtrlC) return SIGINT;
    return meaning == ExceptionMeaning::kTerminated ? std::optional(SIGTERM) : std::nullopt;
  }
  if (!process.end) return std::nullopt;
  const uint32_t signal =
      process.end->signal.value_or(process.end->exit_code.value_or(0) - kShellSignalBase);
  return IsOutsideSignal(signal) ? std::optional(signal) : std::nullopt;
}

EndReason EndReasonOf(const Process& process) {
  const bool lost_peer = process.failure_seen_at.has_value();
  if (!process.IsGone()) {
    if (WasAskedToEnd(process, process.now_us + thresholds::kSignalLead))
      return EndReason::kTornDown;
    return lost_peer ? EndReason::kLostPeer : EndReason::kAlive;
  }
  const std::optional<uint32_t> outside = OutsideSignalOf(process);
  const bool crashed = !process.exception && process.end->signal && !outside;
  if (outside == SIGINT) return EndReason::kCtrlC;
  if (!crashed && WasAskedToEnd(process, process.gone_us())) return EndReason::kTornDown;
  if (outside) return EndReason::kKilled;
  if (lost_peer || HasCallPastTimeout(process)) return EndReason::kLostPeer;
  if (process.exception) {
    return MeaningOf(*process.exception) == ExceptionMeaning::kLostPeer ? EndReason::kLostPeer
                                                                        : EndReason::kException;
  }
  // Gloo and PyTorch's NCCL watchdog abort from their own threads when a peer misbehaves.
  const bool in_call = !process.pending.empty() || !process.joins.empty();
  if (crashed)
    return process.end->signal == SIGABRT && in_call ? EndReason::kLostPeer : EndReason::kCrash;
  if (!process.end->exit_code) return EndReason::kKilled;
  return process.end->exit_code == 0U ? EndReason::kCleanExit : EndReason::kExitCode;
}

std::vector<uint64_t> VictimsIn(const Attempt& attempt) {
  std::vector<uint64_t> ids;
  for (const Process* process : attempt.processes) {
    if (IsVictim(*process)) ids.push_back(process->id);
  }
  return ids;
}

uint64_t MannerOfEnd(const Process& process) {
  if (!process.exception)
    return Mix(process.end->signal.value_or(0), process.end->exit_code.value_or(-1));
  // What follows a message's first line or sentence often names the rank, or an address.
  constexpr size_t kShortestSentence = 30;
  const std::string_view message = process.exception->message.Reveal();
  return Mix(
      Mix(process.exception->stack.site->CitedLine(), process.exception->type),
      message.substr(0, std::min(message.find('\n'), message.find(". ", kShortestSentence))));
}

}  // namespace lockstep

#include "collector/checks/fate.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/checks/describe.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

constexpr uint32_t kShellSignalBase = 128;
constexpr size_t kLongestMessage = 240;

bool Contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// A handler that cleans up first often reports the signal in the shell's way.
std::optional<uint32_t> OutsideSignalOf(const Process& process) {
  if (process.exception) {
    if (process.exception->type.ends_with("KeyboardInterrupt")) return SIGINT;
    if (process.exception->type.ends_with("SignalException")) return SIGTERM;
    return std::nullopt;
  }
  if (!process.end) return std::nullopt;
  const uint32_t signal =
      process.end->signal.value_or(process.end->exit_code.value_or(0) - kShellSignalBase);
  return IsOutsideSignal(signal) ? std::optional(signal) : std::nullopt;
}

bool WasAskedToEnd(const Process& process, Micros by_unix_us) {
  if (!process.signalled) return false;
  const Micros since = by_unix_us - process.signalled->unix_us;
  const bool obeyed_notice = process.end && !process.exception;
  return since >= 0 && since <= kSignalLasts &&
         (obeyed_notice || !IsNotice(process.signalled->signal));
}

bool IsAboutAPeer(const Process::Exception& exception) {
  return Contains(exception.type, "DistNetworkError") ||
         Contains(exception.type, "DistStoreError") ||
         Contains(exception.type, "DistBackendError") ||
         Contains(exception.message, "gloo/transport") ||
         Contains(exception.message, "connectFullMesh");
}

bool HasTimedOut(const Process& process) {
  return std::ranges::any_of(process.pending, [&](const PendingCall& call) {
    const Micros timeout = call.track->seat->group->timeout;
    return call.observed && timeout > 0 && process.now_us - call.entered_us >= timeout;
  });
}

// Its first line, or the first sentence of a long one.
std::string Headline(const std::string& message) {
  size_t length = std::min({message.size(), message.find('\n'), kLongestMessage});
  if (length < kLongestMessage) return message.substr(0, length);
  constexpr size_t kShortestSentence = 30;
  if (const size_t sentence = message.find(". ", kShortestSentence); sentence < length) {
    return message.substr(0, sentence);
  }
  while (length > 0 && (message[length] & 0xc0) == 0x80) --length;
  return message.substr(0, length) + "...";
}

}  // namespace

Fate FateOf(const Process& process) {
  const bool lost_peer = process.failure_seen_at.has_value();
  if (!process.IsGone()) {
    if (WasAskedToEnd(process, process.started_unix_us + process.now_us + kSecond))
      return Fate::kTornDown;
    return lost_peer ? Fate::kLostPeer : Fate::kAlive;
  }
  const std::optional<uint32_t> outside = OutsideSignalOf(process);
  const bool crashed = !process.exception && process.end->signal && !outside;
  if (outside == SIGINT) return Fate::kCtrlC;
  if (!crashed && WasAskedToEnd(process, process.gone_unix_us())) {
    return Fate::kTornDown;
  }
  if (outside) return Fate::kKilled;
  if (lost_peer || HasTimedOut(process)) return Fate::kLostPeer;
  if (process.exception)
    return IsAboutAPeer(*process.exception) ? Fate::kLostPeer : Fate::kException;
  // Gloo and PyTorch's NCCL watchdog abort from their own threads when a peer misbehaves.
  const bool in_call = !process.pending.empty() || !process.joins.empty();
  if (crashed) return process.end->signal == SIGABRT && in_call ? Fate::kLostPeer : Fate::kCrash;
  if (!process.end->exit_code) return Fate::kKilled;
  return process.end->exit_code == 0U ? Fate::kCleanExit : Fate::kExitCode;
}

std::string NameEnd(const Process& process) {
  if (process.exception) {
    const Process::Exception& exception = *process.exception;
    const std::string message = Headline(exception.message);
    return fmt::format("raised {} at {}{}{}", exception.type, Where(*exception.stack.site),
                       message.empty() ? "" : ": ", message);
  }
  if (process.end->signal) {
    return fmt::format("{} {}",
                       IsOutsideSignal(*process.end->signal) ? "was killed by" : "crashed with",
                       NameSignal(*process.end->signal));
  }
  if (process.end->exit_code) return fmt::format("exited with code {}", *process.end->exit_code);
  return "was killed";
}

std::optional<Interruption> FindInterruption(const Model& model, const Attempt& attempt) {
  std::optional<Interruption> first = model.interruption;
  if (attempt.interruption && (!first || attempt.interruption->at < first->at))
    first = attempt.interruption;
  const auto consider = [&](const Process& process, bool ctrl_c_only) {
    const std::optional<uint32_t> signal = OutsideSignalOf(process);
    if (!signal || (ctrl_c_only && signal != SIGINT)) return;
    if (!first || process.gone_at() < first->at) first = {*signal, process.gone_at()};
  };
  for (const Process* process : attempt.gone) {
    consider(*process, !process->IsLauncher());
    if (process->parent != nullptr && process->parent->IsLauncher())
      consider(*process->parent, false);
  }
  return first;
}

}  // namespace lockstep

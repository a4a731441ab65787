#include "collector/context/origin.h"

#include <algorithm>
#include <array>
#include <map>

#include "collector/checks/device_faults.h"
#include "collector/checks/endings.h"
#include "collector/checks/membership.h"
#include "collector/checks/reachability.h"
#include "collector/checks/waiting/wait_evidence.h"

namespace lockstep {
namespace {

using Proof = Context::Proof;

constexpr size_t kMaxOtherSigns = 4;
constexpr size_t kMaxUnread = 16;
constexpr uint32_t kCudaEccUncorrectable = 214;
constexpr uint32_t kCudaNvlinkUncorrectable = 220;
constexpr uint32_t kCudaAssert = 710;

// torch.save reports a failed write in words of its own.
constexpr std::array kWordsOfFullDisk{"No space left on device", "file write failed",
                                      "unexpected pos"};
constexpr std::array kWordsOfGpu{
    "CUDA", "cuda", "NCCL", "CUBLAS", "cuDNN", "CUDNN", "AcceleratorError"};
constexpr std::array kWordsOfKilledWorker{"killed by signal: Killed", "exited unexpectedly"};
constexpr std::array kWordsOfSystem{
    "OSError",   "[Errno",     "MemoryError", "allocate memory",  "imeout",
    "timed out", "Connection", "Dist",        "killed by signal", "Input/output error"};

template <typename Words>
bool RaisedAnyOf(const Process& process, const Words& words) {
  return process.exception && std::ranges::any_of(words, [&](std::string_view word) {
           return process.exception->type.find(word) != word.npos ||
                  process.exception->message.Reveal().find(word) != word.npos;
         });
}

bool DiedOf(const Process& process, uint32_t signal) {
  return !process.exception && process.end && process.end->signal == signal;
}

// How a rank takes part in a fault.
enum class Role {
  kDied,
  kAbsent,   // Others wait for it, and it is not in their call.
  kLateGpu,  // It is in the call, and its GPU has not got there.
  kCutOff,   // It is in a call that all have made and that does not finish, or it has lost a peer.
};

Proof ProofOf(const Attempt& attempt, const Diagnosis& diagnosis) {
  const std::any& evidence = diagnosis.evidence;
  if (diagnosis.kind == Kind::kSkipped || diagnosis.kind == Kind::kExtra ||
      diagnosis.kind == Kind::kReordered || diagnosis.kind == Kind::kMismatch ||
      diagnosis.kind == Kind::kUnawaited || evidence.type() == typeid(UnequalGroups) ||
      evidence.type() == typeid(DuplicateRank))
    return Proof::kUnequalCalls;
  if (const auto* device = std::any_cast<FaultedDevice>(&evidence)) {
    const uint32_t code = device->fault.code;
    if (code == kCudaEccUncorrectable || code == kCudaNvlinkUncorrectable)
      return Proof::kGpuHardware;
    return code == kCudaAssert ? Proof::kGpuAssert : Proof::kNone;
  }
  if (const auto* waiting = std::any_cast<Waiting>(&evidence)) {
    const auto* cycle = std::get_if<Waiting::Cycle>(&waiting->cause);
    if ((cycle != nullptr && cycle->locations.empty()) ||
        std::holds_alternative<Waiting::LiveGraph>(waiting->cause))
      return Proof::kCallOrder;
  }
  const Process* culprit =
      diagnosis.culprits.empty() ? nullptr : attempt.ProcessOf(diagnosis.culprits.front());
  if (diagnosis.kind != Kind::kExited || culprit == nullptr) return Proof::kNone;
  const EndReason reason = EndReasonOf(*culprit);
  const auto* ending = std::any_cast<Ending>(&evidence);
  if (reason == EndReason::kCleanExit ||
      (reason == EndReason::kAlive && ending != nullptr && ending->closed_at))
    return Proof::kOwnExit;
  const bool may_be_machines =
      RaisedAnyOf(*culprit, kWordsOfFullDisk) || RaisedAnyOf(*culprit, kWordsOfGpu) ||
      RaisedAnyOf(*culprit, kWordsOfKilledWorker) || RaisedAnyOf(*culprit, kWordsOfSystem);
  return reason == EndReason::kException && !may_be_machines ? Proof::kException : Proof::kNone;
}

class OriginFinder {
 public:
  OriginFinder(const Attempt& attempt, Micros now, Diagnosis& diagnosis)
      : attempt_(attempt), now_(now), diagnosis_(diagnosis), context_(diagnosis.context) {}

  void Find() {
    context_.proof = ProofOf(attempt_, diagnosis_);
    if (context_.proof != Proof::kNone && context_.proof != Proof::kGpuHardware) {
      context_.origin = FaultOrigin::kProgram;
      return;
    }
    ExamineInvolved();
    SpareHostsIfMostAreAlike();
    std::ranges::stable_sort(context_.signs, std::greater{}, &Context::Sign::is_cause);
    if (context_.proof == Proof::kGpuHardware ||
        (!context_.signs.empty() && context_.signs.front().is_cause))
      context_.origin = FaultOrigin::kMachine;
  }

 private:
  // On a process's own clock.
  struct Span {
    Micros begin_us = 0;
    Micros end_us = 0;
  };

  void ExamineInvolved() {
    const auto* waiting = std::any_cast<Waiting>(&diagnosis_.evidence);
    const auto* absent =
        waiting == nullptr ? nullptr : std::get_if<Waiting::Absent>(&waiting->cause);
    if (const auto* outage = std::any_cast<Outage>(&diagnosis_.evidence))
      return Examine(outage->ranks, Role::kCutOff);
    if (absent != nullptr)
      return Examine(diagnosis_.culprits, absent->on_device ? Role::kLateGpu : Role::kAbsent);
    if (diagnosis_.kind == Kind::kExited && !HaveLostPeers())
      return Examine(diagnosis_.culprits, Role::kDied);
    if (waiting != nullptr && std::holds_alternative<Waiting::Cycle>(waiting->cause))
      return Examine(diagnosis_.culprits, Role::kAbsent);
    if (waiting == nullptr && diagnosis_.kind != Kind::kExited) return;
    Ranks ranks = United(diagnosis_.culprits, diagnosis_.waiting);
    if (waiting != nullptr) ranks = United(ranks, waiting->first.waits_for);
    Examine(ranks, Role::kCutOff);
  }

  bool HaveLostPeers() const {
    const Process* first =
        diagnosis_.culprits.empty() ? nullptr : attempt_.ProcessOf(diagnosis_.culprits.front());
    return first == nullptr || (!first->device_fault &&
                                (!first->IsGone() || EndReasonOf(*first) == EndReason::kLostPeer));
  }

  Span SpanOf(const Process& process, Role role) const {
    const auto own_time = [&](Micros at) { return process.now_us + at - process.heard_at; };
    if (role == Role::kDied && !process.device_fault) return {process.gone_us(), process.now_us};
    Span span{own_time(diagnosis_.began_at), own_time(diagnosis_.closed_at.value_or(now_))};
    if (process.end) span.end_us = std::min(span.end_us, process.now_us);
    // A rank that has timed out was cut off when that call began.
    const auto failed = std::ranges::find_if(
        process.pending, [](const PendingCall& call) { return call.failed_us.has_value(); });
    if (role == Role::kCutOff && failed != process.pending.end())
      span.begin_us = std::min(span.begin_us, failed->entered_us);
    return span;
  }

  void Examine(const Ranks& ranks, Role role) {
    for (const Rank rank : ranks) {
      const Process* process = attempt_.ProcessOf(rank);
      if (process == nullptr) continue;
      if (context_.proof == Proof::kGpuHardware && process->device_fault) {
        Add({process->host,
             {Symptom::Type::kGpuFault, Secret("CUDA returned " + process->device_fault->name)},
             true,
             true});
      }
      if (!process->host_evidence) continue;
      for (const std::string& source : process->host_evidence->unread) {
        if (context_.unread.size() < kMaxUnread) context_.unread.insert(source);
      }
      const Span span = SpanOf(*process, role);
      for (const Symptom& symptom : process->host_evidence->symptoms) {
        if (!IsFresh(symptom, span)) continue;
        const bool is_cause = !symptom.incidental && Explains(symptom, *process, role, span);
        Add({process->host, symptom, is_cause, is_cause && IsHostsOwn(symptom, *process)});
      }
    }
  }

  static bool IsFresh(const Symptom& symptom, Span span) {
    const bool is_event = symptom.over_us == symptom.seen_us;
    const Micros lead = symptom.type == Symptom::Type::kOomKill ? thresholds::kOomKillLead
                        : is_event                              ? thresholds::kSymptomLead
                                                                : 0;
    return symptom.over_us.value_or(INT64_MAX) >= span.begin_us - lead &&
           symptom.seen_us <=
               span.end_us +
                   (is_event || span.begin_us == span.end_us ? thresholds::kSymptomLag : 0);
  }

  bool Explains(const Symptom& symptom, const Process& process, Role role, Span span) const {
    // The job has outlived an older one, and was stuck already before a later one.
    const bool came_with_fault = symptom.seen_us >= span.begin_us - thresholds::kSymptomLead &&
                                 symptom.seen_us <= span.begin_us + thresholds::kSymptomLag;
    const Micros overlap = std::min(symptom.over_us.value_or(INT64_MAX), span.end_us) -
                           std::max(symptom.seen_us, span.begin_us);
    const bool fills_wait = 2 * overlap >= span.end_us - span.begin_us;
    const bool has_ended = diagnosis_.closed_at.has_value();
    switch (symptom.type) {
      case Symptom::Type::kOomKill:
        return role == Role::kDied &&
               (DiedOf(process, SIGKILL) || RaisedAnyOf(process, kWordsOfKilledWorker) ||
                (!process.exception && process.end && !process.end->signal &&
                 !process.end->exit_code));
      case Symptom::Type::kDiskFull:
        return role == Role::kDied && RaisedAnyOf(process, kWordsOfFullDisk);
      case Symptom::Type::kGpuFault:
        return came_with_fault &&
               (role != Role::kDied || process.device_fault || RaisedAnyOf(process, kWordsOfGpu) ||
                DiedOf(process, SIGABRT) || DiedOf(process, SIGSEGV) || DiedOf(process, SIGBUS));
      case Symptom::Type::kLinkDown:
        return came_with_fault &&
               (role == Role::kCutOff ||
                (role == Role::kDied && RaisedAnyOf(process, std::array{"NCCL"})));
      case Symptom::Type::kUninterruptible:
        return role == Role::kAbsent && fills_wait && (has_ended || !symptom.over_us);
      // A rank that loops for ever is starved or throttled too. One that came in the end was slow.
      case Symptom::Type::kCpuStarved:
      case Symptom::Type::kCpuThrottled:
        return role == Role::kAbsent && fills_wait && has_ended;
      case Symptom::Type::kGpuThrottled:
        return role == Role::kLateGpu && fills_wait && has_ended;
      default:
        return false;
    }
  }

  // A host is left out only for a fault that the job did not get over. A job that outgrows its
  // memory would do so anywhere, unless other hosts allow it more.
  bool IsHostsOwn(const Symptom& symptom, const Process& process) const {
    if (symptom.portable || diagnosis_.closed_at || diagnosis_.severity == Severity::kNote)
      return false;
    if (symptom.type != Symptom::Type::kOomKill) return true;
    const std::optional<uint64_t> limit = process.host_evidence->memory_limit;
    return limit && std::ranges::any_of(attempt_.processes, [&](const Process* other) {
             return other->host != process.host && other->host_evidence &&
                    other->host_evidence->memory_limit.value_or(0) / 2 >= *limit;
           });
  }

  // One of a type for each host, and of those that are no cause only a few.
  void Add(Context::Sign sign) {
    const auto [entry, is_new] =
        places_.try_emplace({sign.host, sign.symptom.type, sign.is_cause}, context_.signs.size());
    if (!is_new) {
      if (sign.is_hosts_own && !context_.signs[entry->second].is_hosts_own)
        context_.signs[entry->second] = std::move(sign);
    } else if (sign.is_cause || other_signs_++ < kMaxOtherSigns) {
      context_.signs.push_back(std::move(sign));
    }
  }

  // Then a switch, a server or the job's own output is likelier than that all those hosts are bad.
  void SpareHostsIfMostAreAlike() {
    std::map<Symptom::Type, size_t> hosts_with;
    for (const Context::Sign& sign : context_.signs) hosts_with[sign.symptom.type] += sign.is_cause;
    if (std::ranges::none_of(hosts_with, [](const auto& entry) { return entry.second > 1; }))
      return;
    std::set<std::string_view> hosts;
    for (const Process* process : attempt_.processes) hosts.insert(process->host);
    for (Context::Sign& sign : context_.signs) {
      const size_t alike = hosts_with[sign.symptom.type];
      if (alike > 1 && 2 * alike > hosts.size()) sign.is_hosts_own = false;
    }
  }

  const Attempt& attempt_;
  const Micros now_;
  const Diagnosis& diagnosis_;
  Context& context_;
  std::map<std::tuple<std::string, Symptom::Type, bool>, size_t> places_;  // In context_.signs.
  size_t other_signs_ = 0;
};

}  // namespace

void FindOrigins(const Attempt& attempt, Micros now, Diagnoses& diagnoses) {
  for (Diagnosis& diagnosis : diagnoses) OriginFinder(attempt, now, diagnosis).Find();
}

}  // namespace lockstep

#include "interpose/torch/gloo_guard.h"

#include <exception>
#include <stdexcept>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/handle_table.h"
#include "interpose/runtime/libraries.h"
#include "interpose/torch/gloo.h"
#include "interpose/torch/manglings.h"

namespace lockstep {
namespace {

// The hold delays Gloo's own timeout, so it is kept to a part of that.
constexpr uint64_t kLongestGlooHold = 10 * kSecond;
constexpr uint64_t kGlooHoldsPerTimeout = 4;

struct GuardedGlooGroup {
  std::shared_ptr<GuardedMember> member;
  uint64_t patience_ns = 0;
};

struct GuardedWork {
  GuardedWork(const void* work, const GuardedCall& call)
      : work(work),
        ticket(call.ticket),
        patience_ns(call.patience_ns),
        owner(call.member.get()),
        member(call.member) {}

  const void* const work;
  const std::shared_ptr<Ticket> ticket;
  const uint64_t patience_ns;
  const GuardedMember* const owner;
  std::shared_ptr<GuardedMember>
      member;  // The worker's. Its group may be closed before it has run.

  std::mutex mutex;  // Held while the guard fails it, so that its worker cannot free it.
  bool is_running = false;
  bool has_ended = false;
};

using GuardedGlooGroups = HandleTable<const GuardedGlooGroup>;
using GuardedWorks = HandleTable<GuardedWork>;

// They outlive a session that is switched off, since queued works still need their verdicts.
constinit std::atomic<Session*> works_session = nullptr;

// From the start of a work to its end, but not in the job's callbacks after it.
LOCKSTEP_THREAD_LOCAL bool runs_work = false;

std::shared_ptr<GuardedWork> FindWork(const void* work) {
  Session* session = works_session;
  return session != nullptr ? ProcessLocal<GuardedWorks>(*session).Find(work) : nullptr;
}

bool NeedsEveryMember(const CallFacts& facts) {
  const bool moves_data = facts.count != 0;
  return facts.operation == Operation::kBarrier ||
         (moves_data &&
          (facts.operation == Operation::kAllReduce || facts.operation == Operation::kAllGather ||
           facts.operation == Operation::kReduceScatter));
}

// Nothing is thrown here: the job's C++ runtime throws it, and knows its type by name.
void FailWork(const void* work, const std::string& explanation) {
#define LOCKSTEP_FINISH_ERROR LOCKSTEP_GLOO "9AsyncWork19finishWorkGlooErrorE"
  static constinit Original newer(LOCKSTEP_FINISH_ERROR "RKNSt15__exception_ptr13exception_ptrE",
                                  kTorchCpu);
  static constinit Original older(LOCKSTEP_FINISH_ERROR "NSt15__exception_ptr13exception_ptrE",
                                  kTorchCpu);
  using Finish = void(const void*, std::exception_ptr*);
  Finish* const finish = newer.As<Finish>() != nullptr ? newer.As<Finish>() : older.As<Finish>();
  std::exception_ptr error = std::make_exception_ptr(std::runtime_error(explanation));
  SettleWork(work, Outcome::kFailed);
  const HelperScope callbacks;
  finish(work, &error);
}

// Their workers stay in Gloo until a peer closes the group, but whoever waits for them is told now.
void RecallWorks(Session& session, const GuardedMember* owner, uint64_t from,
                 const std::string& explanation) {
  std::vector<std::shared_ptr<GuardedWork>> concerned;
  ProcessLocal<GuardedWorks>(session).ForEach([&](const std::shared_ptr<GuardedWork>& each) {
    if (each->owner == owner && each->ticket->position >= from) concerned.push_back(each);
  });
  for (const auto& each : concerned) {
    const std::lock_guard lock(each->mutex);
    if (each->is_running && !std::exchange(each->has_ended, true))
      FailWork(each->work, explanation);
  }
}

}  // namespace

void GuardGlooGroup(const Group& group, const void* backend,
                    std::shared_ptr<GuardedMember> member) {
  Session& session = group.session();
  works_session = &session;
  member->OnRecall([&session, owner = member.get()](uint64_t from, const std::string& explanation) {
    RecallWorks(session, owner, from, explanation);
  });
  const uint64_t part = group.membership().label.timeout_ms * kMillisecond / kGlooHoldsPerTimeout;
  ProcessLocal<GuardedGlooGroups>(session).Bind(
      backend, std::make_shared<GuardedGlooGroup>(
                   GuardedGlooGroup{std::move(member), std::min(part, kLongestGlooHold)}));
}

void ReleaseGlooGroup(Session& session, const void* backend) {
  ProcessLocal<GuardedGlooGroups>(session).Unbind(backend);
}

GuardedCall StateGlooCall(Session& session, const void* backend, const Call& call,
                          std::span<const uint64_t> exchange) {
  const auto group = ProcessLocal<GuardedGlooGroups>(session).Find(backend);
  if (!group) return {};
  GuardedMember& member = *group->member;
  return {group->member, member.State(member.Describe(call, exchange), call),
          NeedsEveryMember(call.facts()) ? group->patience_ns : 0};
}

void GuardWork(const void* work, const GuardedCall& call) {
  Session* session = works_session;
  if (session == nullptr) return;
  auto& works = ProcessLocal<GuardedWorks>(*session);
  if (call.ticket) return works.Bind(work, std::make_shared<GuardedWork>(work, call));
  works.Unbind(work);  // A refused one may have had this address.
}

bool HoldWork(const void* work) {
  const auto guarded = FindWork(work);
  if (!guarded) return true;
  std::unique_lock lock(guarded->mutex);
  guarded->is_running = true;
  lock.unlock();
  Ticket& ticket = *guarded->ticket;
  const bool may_run = guarded->patience_ns != 0
                           ? guarded->member->HoldFor(ticket, guarded->patience_ns)
                           : guarded->member->HoldBriefly(ticket);
  runs_work = may_run;
  if (may_run) return true;
  lock.lock();
  guarded->member.reset();
  if (!std::exchange(guarded->has_ended, true)) FailWork(work, ticket.explanation());
  return false;
}

bool MayFinishWork(const void* work) {
  runs_work = false;
  Session* session = works_session;
  const auto guarded =
      session != nullptr ? ProcessLocal<GuardedWorks>(*session).Unbind(work) : nullptr;
  if (!guarded) return true;
  const std::lock_guard lock(guarded->mutex);
  if (!guarded->is_running) SayUnguarded(*session, "this PyTorch's Gloo workers cannot be held");
  if (std::exchange(guarded->has_ended, true)) return false;
  if (guarded->ticket->state() != Ticket::State::kRefused) return true;
  FailWork(work, guarded->ticket->explanation());
  return false;
}

bool IsStoppedWorkBeforeBarrier(const void* work) {
  if (!runs_work) return false;
  const auto guarded = FindWork(work);
  return guarded && guarded->ticket->state() == Ticket::State::kRefused;
}

}  // namespace lockstep

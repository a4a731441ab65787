#include "interpose/guard/member.h"

#include <pthread.h>

#include <algorithm>

#include "interpose/ring/spelling.h"
#include "interpose/runtime/arming.h"
#include "interpose/runtime/key.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/system.h"

namespace lockstep {
namespace {

constexpr size_t kMaxUnjudged = 16384;
constexpr uint32_t kMaxPrintedExplanations = 3;

// A member that is late cannot be told from one that is waiting for this thread to go on. So each
// wait that runs out shortens the next, and a program of the second kind loses under 3 s a minute.
class Patience {
 public:
  uint64_t Limit() {
    const std::lock_guard lock(mutex_);
    if (limit_ < kFull && NowNs() - first_cut_at_ > kRestoredAfter) limit_ = kFull;
    return limit_;
  }

  void RanOut() {
    const std::lock_guard lock(mutex_);
    if (limit_ == kFull) first_cut_at_ = NowNs();
    limit_ /= 4;
  }

 private:
  static constexpr uint64_t kFull = 2 * kSecond;
  static constexpr uint64_t kRestoredAfter = 60 * kSecond;

  std::mutex mutex_;
  uint64_t limit_ = kFull;
  uint64_t first_cut_at_ = 0;
};

struct SaidReasons {
  std::mutex mutex;
  std::set<std::string> reasons;
};

// It may block in NCCL, or run the job's callbacks.
void RunApart(std::function<void()> work) {
  using Work = std::function<void()>;
  const SignalsBlocked blocked;
  auto* const owned = new Work(std::move(work));
  const auto run = [](void* argument) -> void* {
    (*std::unique_ptr<Work>(static_cast<Work*>(argument)))();
    return nullptr;
  };
  if (pthread_t thread; pthread_create(&thread, nullptr, run, owned) == 0) {
    pthread_detach(thread);
  } else {
    delete owned;
  }
}

guard::Join JoinOf(const note::Group& membership) {
  uint64_t group = ExtendKey(ExtendKey(membership.key, membership.generation), membership.size);
  std::string host = membership.store_host == "localhost" ? "" : membership.store_host;
  if (const std::string_view job = Environment("LOCKSTEP_JOB"); !job.empty()) {
    group = ExtendKey(group, job);
    host.clear();
  }
  return {.group = group,
          .host = host,
          .name = membership.label.whole_world ? "default" : membership.label.name,
          .rank = membership.rank,
          .size = membership.size,
          .global_rank = GlobalRank(membership.label, membership.rank).value_or(membership.rank)};
}

}  // namespace

void SayUnguarded(Session& session, const std::string& reason) {
  auto& said = ProcessLocal<SaidReasons>(session);
  {
    const std::lock_guard lock(said.mutex);
    if (!said.reasons.insert(reason).second) return;
  }
  Warn("process " + std::to_string(getpid()) + " goes on unguarded: " + reason);
  session.PostLimitation("Some calls went unguarded: " + reason + ".");
}

std::shared_ptr<GuardedMember> GuardedMember::Join(Group& group) {
  const note::Group& membership = group.membership();
  if (membership.size < 2 || Environment(guard::kSocketVariable).empty()) return nullptr;
  guard_is_on = true;
  if (membership.ambiguous) {
    SayUnguarded(group.session(),
                 "a group cannot be told from others, as with a store of the job's own or "
                 "NCCL_COMM_ID");
    return nullptr;
  }
  auto member = std::make_shared<GuardedMember>(group.session(), group.id());
  member->link_.Add(group.id(), member);
  member->Send(JoinOf(membership));
  return member;
}

GuardedMember::GuardedMember(Session& session, uint32_t group)
    : session_(session), link_(GuardLink::Of(session)), group_(group) {}

void GuardedMember::OnRecall(Recall recall) {
  const std::lock_guard lock(mutex_);
  recall_ = std::move(recall);
}

void GuardedMember::Send(decltype(guard::Request::body) body) {
  std::string frame;
  guard::AppendFrame(guard::Request{group_, std::move(body)}, frame);
  link_.Send(frame);
}

guard::Statement GuardedMember::Describe(const Call& call,
                                         std::span<const uint64_t> exchange) const {
  const CallFacts& facts = call.facts();
  guard::Statement statement{.operation = NameOf(facts.operation, kOperations),
                             .reduction = NameOf(facts.reduction, kReductions),
                             .exchange = {exchange.begin(), exchange.end()}};
  std::tie(statement.dtype, statement.element_bytes) = SpellDtype(facts.dtype);
  if (facts.count != kNoCount) statement.count = facts.count;
  if (facts.root != kNoRoot) statement.root = facts.root;
  link_.glossary().Describe(call, statement);
  return statement;
}

std::shared_ptr<Ticket> GuardedMember::State(guard::Statement statement, const Call& call) {
  const std::lock_guard in_order(stating_);
  std::unique_lock lock(mutex_);
  const bool has_position = call.facts().channel == ChannelType::kCollective;
  auto ticket = std::make_shared<Ticket>(
      stated_++, has_position ? std::optional(call.position()) : std::nullopt);
  if (breach_ && ticket->position >= breach_->from) {
    ticket->Refuse(breach_->explanation);
    return ticket;
  }
  if (unguarded_ || has_left_) {
    if (unguarded_ && !unguarded_->empty()) SayUnguarded(session_, std::exchange(*unguarded_, {}));
    return nullptr;
  }
  if (unjudged_.size() == kMaxUnjudged) {
    GiveUp("a member is thousands of calls behind");
    lock.unlock();
    Send(guard::Leave{});
    return nullptr;
  }
  unjudged_.push_back(ticket);
  lock.unlock();
  Send(std::move(statement));
  return ticket;
}

bool GuardedMember::HoldFor(Ticket& ticket, uint64_t limit_ns) {
  return Release(ticket, ticket.Await(limit_ns));
}

bool GuardedMember::HoldBriefly(Ticket& ticket) {
  auto& patience = ProcessLocal<Patience>(session_);
  const bool has_verdict = ticket.Await(patience.Limit());
  if (!has_verdict) patience.RanOut();
  return Release(ticket, has_verdict);
}

bool GuardedMember::Release(Ticket& ticket, bool has_verdict) {
  if (!has_verdict) {
    Send(guard::Impatience{ticket.position});
    if (!ticket.Await(kHubAnswersWithin)) link_.Fail("`lockstep run` does not answer");
  }
  const std::lock_guard lock(mutex_);
  if (ticket.state() == Ticket::State::kRefused) return false;
  if (breach_ && ticket.position >= breach_->from) {
    ticket.Refuse(breach_->explanation);
    return false;
  }
  released_ = std::max(released_, ticket.position + 1);
  return true;
}

void GuardedMember::Withdraw(const Ticket& first, const std::string& explanation) {
  Send(guard::Withdrawal{first.position, explanation});
  const std::lock_guard lock(mutex_);
  Break({first.position, explanation});
}

void GuardedMember::Leave() {
  if (CurrentSession() != &session_) return;  // Also in a forked child, where no lock may be taken.
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(has_left_, true)) return;
    for (const auto& ticket : std::exchange(unjudged_, {})) ticket->Set(Ticket::State::kPassed);
  }
  link_.Remove(group_);
  Send(guard::Leave{});
}

void GuardedMember::Take(const guard::Reply& reply) {
  using Kind = guard::Reply::Kind;
  const std::lock_guard lock(mutex_);
  if (reply.kind == Kind::kUnguarded) return GiveUp(reply.text);
  const uint64_t index = unjudged_.empty() ? 0 : reply.position - unjudged_.front()->position;
  Ticket* const ticket = index < unjudged_.size() ? unjudged_[index].get() : nullptr;
  // Before any thread wakes, since the process may end soon after.
  if (reply.reason && ticket != nullptr && ticket->recorded_position) {
    session_.Post(note::GuardStop{group_, *ticket->recorded_position,
                                  static_cast<uint8_t>(*reply.reason), reply.key_name});
  }
  // The job may never look at the call's result, or may swallow the error.
  if (reply.reason && explanations_printed_++ < kMaxPrintedExplanations)
    WriteToStderr(reply.text + "\n");

  if (reply.kind == Kind::kBroken) return Break({reply.broken_from, reply.text});
  if (ticket == nullptr) return;
  if (reply.kind == Kind::kGoAhead) return ticket->Set(Ticket::State::kMayGoAhead);
  if (index != 0) return;
  if (reply.kind == Kind::kRefused) {
    ticket->Refuse(reply.text);
  } else {
    ticket->Set(Ticket::State::kPassed);
  }
  unjudged_.pop_front();
}

void GuardedMember::Break(Breach breach) {
  if (breach_ && breach_->from <= breach.from) return;
  for (; !unjudged_.empty() && unjudged_.back()->position >= breach.from; unjudged_.pop_back())
    unjudged_.back()->Refuse(breach.explanation);
  if (released_ > breach.from && recall_)
    RunApart([recall = recall_, breach] { recall(breach.from, breach.explanation); });
  breach_ = std::move(breach);
}

void GuardedMember::GiveUp(const std::string& reason) {
  if (unguarded_) return;
  // The end of a job is no news, so this is said only when a call is concerned.
  unguarded_ = unjudged_.empty() ? reason : "";
  if (!unjudged_.empty()) SayUnguarded(session_, reason);
  for (const auto& ticket : std::exchange(unjudged_, {})) ticket->Set(Ticket::State::kPassed);
}

}  // namespace lockstep

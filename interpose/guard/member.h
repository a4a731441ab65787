// `run --guard` in a rank: each collective is stated to a referee before it is launched.
//
// Every wait here has a limit. A member that runs out of patience asks to go ahead, which the
// referee allows only while another member is absent. That one gets the verdict before it launches,
// so a collective on which the members disagree can never complete on all of them.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>

#include "interpose/guard/link.h"
#include "interpose/guard/ticket.h"
#include "interpose/runtime/group.h"

namespace lockstep {

// Once for each reason.
void SayUnguarded(Session& session, const std::string& reason);

// This process's part in guarding one group. Any thread may use it.
class GuardedMember final : public GuardLink::Recipient {
 public:
  // Told, on a thread of its own, that calls which were launched have turned out to be refused.
  using Recall = std::function<void(uint64_t from, const std::string& explanation)>;

  // Null for a group that is not guarded.
  static std::shared_ptr<GuardedMember> Join(Group& group);

  GuardedMember(Session& session, uint32_t group);
  GuardedMember(const GuardedMember&) = delete;
  ~GuardedMember() { Leave(); }

  void OnRecall(Recall recall);

  // For a call that has been entered.
  guard::Statement Describe(const Call& call, std::span<const uint64_t> exchange) const;
  // Null if the call goes unguarded.
  std::shared_ptr<Ticket> State(guard::Statement statement, const Call& call);

  // These wait for the verdict, and return whether the call may be launched. The first is for a
  // thread that would otherwise wait for the same members in the call itself.
  bool HoldFor(Ticket& ticket, uint64_t limit_ns);
  // For a thread on which an absent member may depend.
  bool HoldBriefly(Ticket& ticket);

  void Withdraw(const Ticket& first, const std::string& explanation);
  void Leave();

  void Take(const guard::Reply& reply) override;

 private:
  struct Breach {
    uint64_t from = 0;
    std::string explanation;
  };

  void Send(decltype(guard::Request::body) body);
  bool Release(Ticket& ticket, bool has_verdict);
  void Break(Breach breach);
  void GiveUp(const std::string& reason);

  Session& session_;
  GuardLink& link_;
  const uint32_t group_;
  std::mutex stating_;  // Keeps statements in the order of their positions.

  std::mutex mutex_;
  Recall recall_;
  std::deque<std::shared_ptr<Ticket>> unjudged_;
  uint64_t stated_ = 0;
  uint64_t released_ = 0;  // No call from here on has been launched.
  uint32_t explanations_printed_ = 0;
  std::optional<Breach> breach_;
  std::optional<std::string> unguarded_;  // The reason, until it has been said.
  bool has_left_ = false;
};

}  // namespace lockstep

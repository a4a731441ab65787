#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "interpose/guard/glossary.h"
#include "interpose/runtime/session.h"
#include "proto/guard_messages.h"

namespace lockstep {

// Set when a process under --guard makes its first group.
inline constinit std::atomic<bool> guard_is_on = false;
inline bool IsGuardOn() { return guard_is_on.load(std::memory_order_relaxed); }

// How long the hub may take over what it can do at once.
inline constexpr uint64_t kHubAnswersWithin = 8 * kSecond;

// A process's connection to its node's hub. A thread of its own reads the replies.
class GuardLink {
 public:
  class Recipient {
   public:
    virtual void Take(const guard::Reply& reply) = 0;

   protected:
    ~Recipient() = default;
  };

  // Connects at the first call.
  static GuardLink& Of(Session& session);

  const Glossary& glossary() const { return glossary_; }

  // The recipient is told if the link has failed, now or later.
  void Add(uint64_t member, const std::shared_ptr<Recipient>& recipient);
  void Remove(uint64_t member);
  void Send(std::string_view frames);
  void Fail(const std::string& reason);

 private:
  static void* Listen(void* session);
  void Connect(Session& session);
  void Receive();
  void Deliver(const guard::Reply& reply);

  Glossary glossary_;
  std::mutex connecting_;
  bool has_started_ = false;
  int socket_ = -1;
  std::string received_;
  std::mutex sending_;

  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Recipient>> recipients_;
  std::string failure_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace lockstep

#include "interpose/guard/link.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/background.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/system.h"

namespace lockstep {
namespace {

constexpr int kLookAroundEveryMs = 500;
constexpr const char* kHubIsGone = "its connection to `lockstep run` was lost";

// A forked child must not keep the connection open after its parent has died.
constinit std::atomic<int> inherited_socket = -1;

void CloseInChild() {
  guard_is_on = false;
  if (const int socket = inherited_socket.exchange(-1); socket >= 0) close(socket);
}

guard::Reply Unguarded(const std::string& reason) {
  return {.kind = guard::Reply::Kind::kUnguarded, .text = reason};
}

}  // namespace

GuardLink& GuardLink::Of(Session& session) {
  GuardLink& link = ProcessLocal<GuardLink>(session);
  const std::lock_guard lock(link.connecting_);
  if (!std::exchange(link.has_started_, true)) link.Connect(session);
  return link;
}

void GuardLink::Connect(Session& session) {
  session.ShareDefinitions(glossary_);
  sockaddr_un address{.sun_family = AF_UNIX};
  Environment(guard::kSocketVariable).copy(address.sun_path, sizeof address.sun_path - 1);
  const timeval limit{.tv_sec = kHubAnswersWithin / kSecond};
  socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  inherited_socket = socket_;
  pthread_atfork(nullptr, nullptr, CloseInChild);
  const SignalsBlocked blocked;
  if (socket_ < 0 || setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0 ||
      connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return Fail(std::string("`lockstep run` cannot be reached: ") + std::strerror(errno));
  }
  if (StartOwnThread(session, Listen) != 0) Fail("no thread could be started");
}

// It outlives a failure, since the sender counts the shim's threads.
void* GuardLink::Listen(void* argument) {
  Session& session = *static_cast<Session*>(argument);
  GuardLink& link = ProcessLocal<GuardLink>(session);
  pthread_setname_np(pthread_self(), "lockstep-guard");
  while (CurrentSession() == &session && !session.shared().job_threads_gone) {
    pollfd readable{link.has_failed_ ? -1 : link.socket_, POLLIN, 0};
    if (poll(&readable, 1, kLookAroundEveryMs) > 0) link.Receive();
  }
  link.Fail("the process is no longer recorded");
  return nullptr;
}

void GuardLink::Receive() {
  char buffer[16384];
  const ssize_t bytes = recv(socket_, buffer, sizeof buffer, MSG_DONTWAIT);
  if (bytes < 0 && errno == EAGAIN) return;
  if (bytes <= 0) return Fail(kHubIsGone);
  received_.append(buffer, bytes);
  const auto deliver = [this](const guard::Reply& reply) { Deliver(reply); };
  if (!guard::TakeFrames<guard::Reply>(received_, deliver)) Fail(kHubIsGone);
}

void GuardLink::Deliver(const guard::Reply& reply) {
  std::shared_ptr<Recipient> recipient;
  {
    const std::lock_guard lock(mutex_);
    const auto found = recipients_.find(reply.member);
    if (found != recipients_.end()) recipient = found->second.lock();
  }
  if (recipient) recipient->Take(reply);
}

void GuardLink::Add(uint64_t member, const std::shared_ptr<Recipient>& recipient) {
  std::unique_lock lock(mutex_);
  recipients_[member] = recipient;
  lock.unlock();
  if (has_failed_) recipient->Take(Unguarded(failure_));
}

void GuardLink::Remove(uint64_t member) {
  const std::lock_guard lock(mutex_);
  recipients_.erase(member);
}

void GuardLink::Send(std::string_view frames) {
  std::unique_lock lock(sending_);
  while (!frames.empty() && !has_failed_) {
    const ssize_t sent = send(socket_, frames.data(), frames.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) break;
    if (sent > 0) frames.remove_prefix(sent);
  }
  lock.unlock();
  if (!frames.empty()) Fail(kHubIsGone);
}

void GuardLink::Fail(const std::string& reason) {
  std::unique_lock lock(mutex_);
  if (has_failed_) return;
  failure_ = reason;
  has_failed_ = true;
  const auto recipients = recipients_;
  lock.unlock();
  shutdown(socket_, SHUT_RDWR);  // So that the other members wait no longer.
  for (const auto& [member, weak] : recipients) {
    if (const auto recipient = weak.lock()) recipient->Take(Unguarded(reason));
  }
}

}  // namespace lockstep

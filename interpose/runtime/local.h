// State that lasts as long as a session. After a fork the child's new session gets new state, and
// the old, whose locks may be held by threads that no longer exist, is never touched again.
#pragma once

#include <pthread.h>

#include <atomic>
#include <utility>

#include "interpose/runtime/export.h"
#include "interpose/runtime/session.h"

namespace lockstep {

namespace local {

template <typename T>
struct Holder {
  const Session* owner;
  Holder* abandoned;  // Keeps it reachable, for leak checkers.
  T value;
};

template <typename T>
inline constinit std::atomic<Holder<T>*> of_process = nullptr;

template <typename T>
inline LOCKSTEP_THREAD_LOCAL Holder<T>* of_thread = nullptr;

template <typename T>
[[gnu::cold, gnu::noinline]] T& MakeForProcess(const Session& session, Holder<T>* holder) {
  while (holder == nullptr || holder->owner != &session) {
    auto* const made = new Holder<T>{&session, holder, {}};
    if (of_process<T>.compare_exchange_strong(holder, made)) return made->value;
    delete made;
  }
  return holder->value;
}

}  // namespace local

// The process's one T.
template <typename T>
inline T& ProcessLocal(const Session& session) {
  auto* const holder = local::of_process<T>.load(std::memory_order_acquire);
  if (holder != nullptr && holder->owner == &session) return holder->value;
  return local::MakeForProcess(session, holder);
}

namespace local {

template <typename T>
struct ThreadCleanup {
  static void Destroy(void* ended) {
    if (ended == of_thread<T>) delete std::exchange(of_thread<T>, nullptr);
  }

  pthread_key_t key;
  bool usable = pthread_key_create(&key, Destroy) == 0;
};

template <typename T>
[[gnu::cold, gnu::noinline]] T& MakeForThread(const Session& session) {
  of_thread<T> = new Holder<T>{&session, of_thread<T>, {}};
  const auto& cleanup = ProcessLocal<ThreadCleanup<T>>(session);
  if (cleanup.usable) pthread_setspecific(cleanup.key, of_thread<T>);
  return of_thread<T>->value;
}

}  // namespace local

// This thread's one T, destroyed when the thread ends. Unlike a C++ thread_local, it is still
// usable in exit handlers and static destructors.
template <typename T>
inline T& ThreadLocal(const Session& session) {
  auto* const holder = local::of_thread<T>;
  if (holder != nullptr && holder->owner == &session) return holder->value;
  return local::MakeForThread<T>(session);
}

}  // namespace lockstep

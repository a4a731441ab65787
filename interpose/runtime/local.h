// State that lasts as long as a session. After a fork the child's new session gets new state, and
// the old, whose locks may be held by threads that no longer exist, is never touched again.
#pragma once

#include <pthread.h>

#include <atomic>

#include "interpose/runtime/export.h"
#include "interpose/runtime/session.h"

namespace lockstep {

// The process's one T.
template <typename T>
T& ProcessLocal(const Session& session) {
  struct Holder {
    const Session* owner;
    Holder* abandoned;
    T value;
  };
  static constinit std::atomic<Holder*> current = nullptr;
  Holder* holder = current.load(std::memory_order_acquire);
  while (holder == nullptr || holder->owner != &session) [[unlikely]] {
      auto* const made = new Holder{&session, holder, {}};
      if (current.compare_exchange_strong(holder, made)) return made->value;
      delete made;
    }
  return holder->value;
}

// This thread's one T, destroyed when the thread ends. Unlike a C++ thread_local, it is still
// usable in exit handlers and static destructors.
template <typename T>
T& ThreadLocal(const Session& session) {
  struct Holder {
    const Session* owner;
    Holder* abandoned;
    T value;
  };
  static LOCKSTEP_THREAD_LOCAL Holder* holder = nullptr;
  if (holder == nullptr || holder->owner != &session) [[unlikely]] {
    struct Cleanup {
      pthread_key_t key;
      bool usable = pthread_key_create(&key, [](void* ended) {
                      if (ended != holder) return;
                      holder = nullptr;
                      delete static_cast<Holder*>(ended);
                    }) == 0;
    };
    holder = new Holder{&session, holder, {}};
    const Cleanup& cleanup = ProcessLocal<Cleanup>(session);
    if (cleanup.usable) pthread_setspecific(cleanup.key, holder);
  }
  return holder->value;
}

}  // namespace lockstep

#include "interpose/sites/code_lifetime.h"

#include "interpose/sites/python_objects.h"

namespace lockstep {
namespace {

using Destructor = void (*)(Object);

std::atomic<Destructor> original_destructor = nullptr;
std::atomic<uint64_t> epoch = 0;

void CountAndDestroy(Object code) {
  ++epoch;
  original_destructor.load()(code);
}

std::atomic_ref<Destructor> DestructorSlot(const Python& python) {
  return std::atomic_ref(*reinterpret_cast<Destructor*>(python.code_type + kTypeDealloc));
}

}  // namespace

void WatchCodeLifetimes(const Python& python) {
  Destructor current = DestructorSlot(python);
  Destructor none = nullptr;
  if (original_destructor.compare_exchange_strong(none, current)) {
    DestructorSlot(python).compare_exchange_strong(current, CountAndDestroy);
  }
}

[[gnu::hot]] uint64_t CodeEpoch(const Python& python) {
  return DestructorSlot(python).load() == CountAndDestroy ? epoch.load() : ++epoch;
}

}  // namespace lockstep

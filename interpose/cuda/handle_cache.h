#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "interpose/runtime/key.h"
#include "interpose/sites/brief_lock.h"

namespace lockstep {

// A default stream's handle means a different stream in each context, and perhaps on each thread.
struct CudaHandle {
  const void* address = nullptr;
  const void* context = nullptr;
  uint32_t thread = 0;
  bool operator==(const CudaHandle&) const = default;
};

// What the shim knows about streams or events. It never allocates: what has gone longest without an
// update is forgotten instead. Threads that use different handles rarely share a lock.
template <typename Value, size_t kBuckets>
class HandleCache {
 public:
  // An unknown handle gives Value{}.
  Value Find(const CudaHandle& handle) {
    Value value;
    UpdateIfKnown(handle, [&value](const Value& known) { value = known; });
    return value;
  }

  template <typename Change>
  void UpdateIfKnown(const CudaHandle& handle, const Change& change) {
    Bucket& bucket = BucketOf(handle);
    const std::lock_guard lock(bucket.mutex);
    if (Entry* entry = bucket.Find(handle)) change(entry->value);
  }

  template <typename Change>
  void Update(const CudaHandle& handle, const Change& change) {
    Bucket& bucket = BucketOf(handle);
    const std::lock_guard lock(bucket.mutex);
    Entry* entry = bucket.Find(handle);
    if (entry == nullptr) {
      entry = &*std::ranges::min_element(bucket.entries, {}, &Entry::updated);
      *entry = {handle};
    }
    entry->updated = ++bucket.updates;
    change(entry->value);
  }

  void Erase(const CudaHandle& handle) {
    Bucket& bucket = BucketOf(handle);
    const std::lock_guard lock(bucket.mutex);
    if (Entry* entry = bucket.Find(handle)) entry->updated = 0;
  }

  void Clear() {
    for (Bucket& bucket : buckets_) {
      const std::lock_guard lock(bucket.mutex);
      for (Entry& entry : bucket.entries) entry.updated = 0;
    }
  }

 private:
  struct Entry {
    CudaHandle handle;
    uint64_t updated = 0;  // 0 while free.
    Value value{};
  };

  struct Bucket {
    Entry* Find(const CudaHandle& handle) {
      for (Entry& entry : entries) {
        if (entry.updated != 0 && entry.handle == handle) return &entry;
      }
      return nullptr;
    }

    BriefLock mutex;
    uint64_t updates = 0;
    std::array<Entry, 4> entries;
  };

  Bucket& BucketOf(const CudaHandle& handle) {
    const uint64_t owner = reinterpret_cast<uintptr_t>(handle.context) + handle.thread;
    return buckets_[ExtendKey(owner, reinterpret_cast<uintptr_t>(handle.address)) % kBuckets];
  }

  std::array<Bucket, kBuckets> buckets_;
};

}  // namespace lockstep

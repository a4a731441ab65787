#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "interpose/sites/brief_lock.h"

namespace lockstep {

// What the shim knows about the job's objects, by address. Addresses recur, so Bind overwrites.
// The lock is held only for the lookup, never across a call into the job's libraries.
template <typename T>
class HandleTable {
 public:
  std::shared_ptr<T> Find(const void* handle) const {
    const std::lock_guard lock(mutex_);
    if (last_ == nullptr || last_->first != handle) {
      const auto entry = entries_.find(handle);
      if (entry == entries_.end()) return nullptr;
      last_ = &*entry;
    }
    return last_->second;
  }

  // `visit` runs under the lock.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [handle, value] : entries_) visit(value);
  }

  void Bind(const void* handle, std::shared_ptr<T> value) {
    const std::lock_guard lock(mutex_);
    entries_[handle].swap(value);
  }

  std::shared_ptr<T> Unbind(const void* handle) {
    const std::lock_guard lock(mutex_);
    last_ = nullptr;
    auto entry = entries_.extract(handle);
    return entry ? std::move(entry.mapped()) : nullptr;
  }

 private:
  mutable BriefLock mutex_;
  mutable const std::pair<const void* const, std::shared_ptr<T>>* last_ = nullptr;
  std::unordered_map<const void*, std::shared_ptr<T>> entries_;
};

}  // namespace lockstep

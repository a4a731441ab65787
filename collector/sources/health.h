#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "collector/model/units.h"
#include "proto/listener.h"

namespace lockstep {

// Whether a live collector keeps up and stays within its limits. Each trouble is told of once.
class CollectorHealth {
 public:
  enum class Trouble {
    kBacklog,
    kMemory,
    kKey,
    kMessage,
    kFormat,
    kDescriptors,
    kDisk,
    kTraceLoss,
    kTraceDeleted
  };

  CollectorHealth(uint64_t max_memory_bytes, std::function<void(const std::string&)> complain)
      : max_memory_bytes_(max_memory_bytes), complain_(std::move(complain)) {}

  // After each turn of reading. `caught_up` says that no record was left waiting.
  void Review(Micros now, bool caught_up, Listener& listener);
  void Complain(Trouble trouble, const std::string& text);

  uint64_t max_memory_bytes() const { return max_memory_bytes_; }
  bool is_full() const { return is_full_; }
  Micros backlog() const { return backlog_; }

  // Of batches. The listener counts whole messages.
  Refusals refused;

 private:
  void ReviewLimits(const Refusals& by_listener);

  const uint64_t max_memory_bytes_;
  const std::function<void(const std::string&)> complain_;
  std::set<Trouble> told_;
  Micros caught_up_at_ = 0;
  Micros backlog_ = 0;
  Micros limits_reviewed_at_ = 0;
  bool is_full_ = false;
};

}  // namespace lockstep

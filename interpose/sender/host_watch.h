#pragma once

#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpose/ring/shared_memory.h"
#include "interpose/sender/host_source.h"

namespace lockstep {

// Gathers evidence about the rank's host. A source that may hang is read on a thread of its own,
// and is not asked again until it has answered.
class HostWatch {
 public:
  explicit HostWatch(SharedMemory& shared);

  void NoteBlame() { is_blamed_ = true; }
  // Each returns a record if there is something new to tell.
  std::optional<pb::Record> Poll(uint64_t now, bool has_groups, bool has_nccl);
  std::optional<pb::Record> OnDeath(uint64_t now);

 private:
  enum class Schedule {
    kEverySecond,  // So that a kill can be told from an earlier one.
    kEveryRound,  // Once the process is a rank. These give rates, which need time between readings.
    kAlsoOnBlame,
    kWithNccl,     // As kAlsoOnBlame, once it uses NCCL.
    kOnlyOnBlame,  // And once at the start.
  };
  struct Source {
    std::string name;
    Schedule schedule;
    bool may_hang;
    std::shared_ptr<HostSource> read;
    std::future<HostReading> answer;
    uint64_t asked_ns = 0;
    std::string unread_because;
  };
  struct Entry {
    const Source* source;
    std::string subject;
    HostSymptom symptom;
  };

  void Ask(Source& source, const Occasion& occasion);
  void Collect(uint64_t now);
  void Note(Source& source, const HostReading& reading);
  std::optional<pb::Record> News();

  SharedMemory& shared_;
  std::vector<Source> sources_;
  std::deque<Entry> entries_;
  std::optional<uint64_t> memory_limit_;
  std::string told_;
  bool has_news_ = false;
  bool is_blamed_ = false;
  bool has_had_trouble_ = false;
  uint64_t calls_ = 0;
  uint64_t last_call_ns_ = 0;
};

}  // namespace lockstep

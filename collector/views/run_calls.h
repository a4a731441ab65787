#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "collector/model/call_observer.h"
#include "collector/model/model.h"
#include "collector/wording/finding.h"

namespace lockstep {

// Every call of one run, without what differs between two runs of one program: hosts, pids, ports,
// folders, line numbers, and the order of calls on different channels.
struct RunCalls {
  // A statement of the program, and the operation that it makes.
  struct Place {
    CodeLine code;
    std::string operation;
    uint64_t calls = 0;
    uint64_t bytes = 0;
    struct Time {
      Micros before = 0;  // Since the rank last entered or finished a call.
      Micros inside = 0;
    };
    std::map<Rank, Time> times;
  };

  struct Description {
    uint64_t likeness = 0;  // Equal for calls that count as the same.
    uint64_t place = 0;
    CodeLine code;
    std::string arguments;  // "all_reduce float32[3] sum"
    std::optional<Secret> key;
    std::optional<Secret> counter;  // The outermost.
  };

  struct Entry {
    uint32_t description = 0;
    int32_t step = 0;
    uint64_t call_id = 0;
    uint64_t position = 0;
  };

  // One rank's calls on one channel.
  struct Strand {
    // The group's members, the rank, the type of channel, and a message's sender, receiver and tag.
    using Key = std::tuple<uint64_t, Rank, Channel::Type, Rank, Rank, int32_t>;

    Key key;
    uint32_t attempt = 0;
    Rank rank = 0;
    std::string channel;  // "group default", "the messages from rank 0 to rank 1 in group default"
    std::vector<Entry> entries;  // By position. Lost calls are absent.
    uint64_t made = 0;
    bool is_exact = true;  // Otherwise it has made at least so many.
  };

  struct GroupUse {
    std::string name;
    Ranks ranks;
    uint64_t calls = 0;
    uint64_t likeness = 0;  // Of its first call.
  };

  std::vector<Description> descriptions;
  std::map<uint64_t, Place> places;
  std::vector<Strand> strands;   // In the order in which their groups were made.
  std::vector<GroupUse> groups;  // Those with a call, in the same order.
  uint64_t calls = 0;
  Micros duration = 0;  // The longest time from a rank's first call to its last.
};

class RunRecorder : public CallObserver {
 public:
  static constexpr uint64_t kMaxCalls = 50'000'000;

  // Throws InputError past kMaxCalls.
  void OnEnter(const Sequence& sequence, uint64_t position, const EnteredCall& entered) override;
  void OnFinish(const Process& process, uint64_t call_id, Micros time_us) override;

  RunCalls Conclude(const Model& model);

 private:
  struct Known {
    uint32_t description = 0;
    uint64_t bytes = 0;
    RunCalls::Place* place = nullptr;
  };
  struct Clock {
    Micros first_us = 0;
    Micros latest_us = 0;
    std::map<uint64_t, RunCalls::Place::Time*> unfinished;
  };

  const Known& Describe(const CallSpec& spec);
  void AddGroup(const Attempt& attempt, const Group& group);

  RunCalls run_;
  std::unordered_map<uint64_t, Known> known_;
  std::unordered_map<const Sequence*, std::vector<RunCalls::Entry>> entries_;
  std::unordered_map<const Process*, Clock> clocks_;
};

}  // namespace lockstep

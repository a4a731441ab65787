#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "tests/support/fake_process.h"
#include "tests/support/simulated_network.h"

namespace lockstep::testing {

// A NCCL launch, a kernel or a wait for an event on a stream; or a call that uses no stream.
struct SimulatedWork {
  enum class State {
    kUnlaunched,  // The host is still connecting.
    kQueued,
    kReached,  // By its stream, as a marker shows. Its communicator may still be busy.
    kRunning,
    kDone,
  };

  const Op* op;     // The first, of a launch.
  uint32_t stream;  // 0 if it uses none.
  Micros entered_at;
  State state = State::kUnlaunched;
  std::vector<uint64_t> sequences;
  std::vector<SimulatedNetwork::Transfer> transfers;
  std::vector<const SimulatedWork*> behind;  // On its stream, or through an event.
  std::vector<const SimulatedWork*> behind_in_communicator;
  std::optional<Micros> ends_at;
  std::optional<bool> reported_start;

  bool is_done() const { return state == State::kDone; }
};

struct SimulatedThread {
  std::vector<const Op*> ops;
  size_t next = 0;
  std::function<bool()> resumes;  // While it is blocked: true once it may go on.
  std::vector<const SimulatedWork*> seen_waiting_for;
  std::set<const SimulatedWork*> reported_waiting_for;
  std::vector<SimulatedWork*> nonblocking_calls;
  std::vector<uint32_t> nonblocking_joins;

  bool has_ended() const { return next == ops.size() && !resumes; }
};

// A process and its one GPU.
struct SimulatedRank {
  struct LiveGraphs {
    uint32_t count = 0;
    uint32_t line = 0;
  };
  struct Fault {
    uint32_t code;
    bool is_reported = false;
  };

  Rank rank;
  FakeProcess process;
  std::optional<size_t> lookahead;
  std::map<uint32_t, SimulatedThread> threads;
  std::deque<SimulatedWork> all_work;
  std::vector<SimulatedWork*> unfinished;  // Oldest first.
  std::map<uint32_t, const SimulatedWork*> last_on_stream;
  std::map<uint32_t, const SimulatedWork*> last_in_communicator;
  std::set<uint32_t> joined;
  std::set<uint32_t> closed;
  std::map<uint32_t, LiveGraphs> graphs;  // By group.
  std::optional<Fault> fault;
  bool stopped = false;
  bool ended = false;
  bool succeeded = false;
};

}  // namespace lockstep::testing

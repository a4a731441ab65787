#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/engine/engine.h"
#include "proto/key.h"
#include "proto/refusals.h"

namespace lockstep {

namespace pb {
class CollectorAddress;
}

struct LiveOptions {
  std::vector<Endpoint> endpoints;
  uint64_t max_memory_bytes = UINT64_MAX;
  Settings settings;
  uint64_t fold_above_ranks = UINT64_MAX;
};

// Feeds an engine from senders over ZeroMQ, and stores exactly what it was fed.
class LiveCollector {
 public:
  // Throws InputError if it cannot listen. `complain` is told of each kind of trouble once.
  LiveCollector(const LiveOptions& options, std::function<void(const std::string&)> complain);
  ~LiveCollector();

  // On one more address.
  void Listen(const Endpoint& endpoint);
  // From now on, and without ever waiting for the disk.
  void KeepTrace(const std::filesystem::path& directory, uint64_t bytes_per_rank);
  // The newest that it listens on.
  std::string address() const;
  // As a sender last named it, once.
  std::optional<pb::CollectorAddress> TakeCollectorAddress();
  const Engine& engine() const;
  // The time of the last check.
  Micros now() const;

  // Takes records until the next check is due or `wake_descriptor` is readable, and returns the
  // findings that changed.
  std::vector<Finding> Poll(int wake_descriptor);
  std::vector<Finding> Conclude();
  // Waits a while for the disk, and complains if the trace is not whole.
  void FinishTrace();

  // Consoles' queries that the last Poll took.
  struct Query {
    std::string peer;
    std::string bytes;
  };
  const std::vector<Query>& queries() const;
  void Answer(const Query& query, std::string answer);
  Refusals refusals() const;
  // How long records have been arriving faster than they are read. 0 while it keeps up.
  Micros backlog() const;

  // Each takes effect with the next Poll.
  void NoteInterruption(uint32_t signal);
  void NoteAbort(uint32_t attempt_serial);
  // `lockstep run` kills all that it started.
  void NoteAbortOfAll();

  void RequestStacks(const std::vector<uint64_t>& processes);
  // Whether the job was started with --on-fault abort.
  bool WantsAbort(uint32_t attempt_serial) const;
  void EndJob(uint32_t attempt_serial);
  // Whether a job other than that of these attempts has live ranks that report without a relay.
  bool HasOtherLocalJob(const std::vector<uint32_t>& attempt_serials) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep

#pragma once

#include <memory>
#include <set>
#include <string>

#include "collector/guard/hub.h"
#include "collector/relay/relay.h"
#include "collector/session/live_session.h"
#include "collector/supervisor/run.h"

namespace lockstep {

// Where a `lockstep run` takes its senders' records: to a collector of its own, which the job's
// other nodes may share, or to another's. Under torchrun only the workers know which, so it may
// change.
class CollectorOrRelay {
 public:
  // Throws InputError for options that cannot be used.
  CollectorOrRelay(std::string local_address, RunOptions options, const Display& display);

  // Takes one turn. True, once, when this node's part of the job is to be aborted.
  bool Step(int wake_descriptor);
  void NoteInterruption(uint32_t signal);
  bool keeps_trace() const { return session_ && session_->keeps_trace(); }
  // Records are still on their way, to or from other nodes.
  bool IsNeeded() const;
  // Prints the closing lines. Empty for a relay.
  std::optional<Report> Conclude();

 private:
  void Join(const pb::CollectorAddress& named_collector);
  void StartCollecting();
  void StartRelaying(const std::string& address);

  const std::string local_address_;
  const RunOptions options_;
  const Display& display_;
  bool follows_workers_ = false;
  std::set<std::string> joined_;
  std::unique_ptr<GuardHub> guard_;
  std::unique_ptr<LiveSession> session_;
  std::unique_ptr<Relay> relay_;
};

}  // namespace lockstep

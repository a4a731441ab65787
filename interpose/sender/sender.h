#pragma once

#include <cstdint>
#include <optional>

#include "interpose/ring/shared_memory.h"
#include "interpose/sender/collector_link.h"
#include "interpose/sender/doorbell.h"
#include "interpose/sender/host_watch.h"
#include "interpose/sender/rank_abort.h"
#include "interpose/sender/rank_process.h"
#include "interpose/sender/ring_reader.h"
#include "interpose/sender/trace_file.h"
#include "interpose/sender/translator.h"
#include "interpose/sender/warnings.h"
#include "proto/batch_log.h"

namespace lockstep {

// Carries one process's records to the collector and to its trace, until that process has ended.
class Sender {
 public:
  explicit Sender(SharedMemory& shared);

  void Run();

 private:
  void Poll(uint64_t now);
  bool IsQuiet(uint64_t now) const;
  bool HeartbeatIsDue(uint64_t now) const;
  void Deliver();
  // Returns early if the collector has something to say, or the rank rings or ends.
  void Sleep(uint64_t until_ns);
  void Finish();
  void AwaitAcknowledgement(uint64_t ended_ns);

  SharedMemory& shared_;
  RankProcess rank_;
  RankAbort abort_{rank_};
  const pb::Process process_;
  const uint64_t process_id_;
  Warnings warnings_;
  BatchLog log_;
  Translator translator_;
  RingReader reader_;
  Doorbell doorbell_{shared_.sender_bell};
  HostWatch host_{shared_};
  std::optional<TraceFile> trace_;
  std::optional<CollectorLink> link_;

  bool reported_stopped_ = false;
  uint64_t next_poll_ns_ = 0;
  uint64_t next_look_ns_ = 0;
  uint64_t last_news_ns_ = 0;
  uint64_t moved_ns_ = 0;  // Unlike the last news, it does not count records that wait to be sent.
  uint64_t last_batch_ns_ = 0;
  uint64_t next_paced_batch_ns_ = 0;
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "proto/lockstep.pb.h"
#include "proto/repetition.h"
#include "proto/steps.h"
#include "proto/stream_state.h"

namespace lockstep {

struct EncodedBatch {
  uint64_t number = 0;
  bool starts_chapter = false;
  std::string bytes;
};

// Turns one process's records and calls into batches. It starts chapters by itself, and restates
// and redefines in each what a reader needs to begin there. What later batches depend on is also
// repeated a few times, for a reader that has lost a batch.
class StreamEncoder {
 public:
  using SiteId = uint32_t;
  using KindId = uint32_t;

  StreamEncoder(uint64_t process_id, pb::Process process);

  // Definitions cost nothing on the wire until a call uses them. The stack's labels are ignored.
  SiteId DefineSite(const pb::Stack& stack);
  // `kind.site()` is a SiteId. At most kMaxStepCounters labels may be without a value.
  KindId DefineKind(pb::CallKind kind);
  // Bounds memory where shapes or keys never repeat. Call it right after Take(); every SiteId and
  // KindId becomes invalid.
  void ForgetDefinitions();

  // Returns the call's sequence number. `integers` has one value per label without one.
  uint64_t Enter(KindId kind, uint64_t position, uint64_t time_us,
                 std::span<const int64_t> integers = {});
  void Finish(uint64_t sequence, uint64_t time_us);
  // Their sites are SiteIds.
  void AddSamples(pb::Samples samples);
  // Any record but a definition or steps. A Gap advances the sequence number by its calls.
  void Add(pb::Record record);

  uint64_t process_id() const { return process_id_; }
  bool has_records() const { return batch_.records_size() > 0; }
  // Roughly; take the batch well before this reaches kMaxBatchBytes.
  size_t pending_bytes() const { return pending_bytes_; }
  EncodedBatch Take(uint64_t time_us, uint64_t completion_lag_us = 0);

 private:
  struct Definition {
    uint32_t wire_id = 0;
    uint64_t chapter = 0;  // The last that stated it, from 1.
    Repetition repetition;
  };
  struct Frame : Definition {
    pb::Frame definition;
  };
  struct Site : Definition {
    std::vector<uint32_t> frames;
  };
  struct Kind : Definition {
    pb::CallKind definition;
    StreamState::Channel* channel = nullptr;
    size_t counters = 0;
  };

  void StartChapter();
  bool MustState(const Definition& definition) const;
  void StateKind(Kind& kind);
  void StateSite(Site& site);
  void State(Definition& definition, uint32_t& ids_given, pb::Record record);
  void Append(pb::Record record, bool is_definition);
  void AppendPosition(const Kind& kind, uint64_t position);
  void AppendCounters(size_t count, std::span<const int64_t> integers);
  void AppendWord(uint64_t word);
  uint64_t TimeChange(uint64_t time_us);
  void AddRecaps();

  const uint64_t process_id_;
  const pb::Process process_;
  Repetition process_repetition_{0};
  uint64_t next_number_ = 0;
  uint64_t next_sequence_ = 1;
  uint64_t empty_batches_ = 0;
  StreamState state_;

  pb::Batch batch_;
  pb::Recap repeated_definitions_;
  StepContext steps_{1};
  std::string* open_steps_ = nullptr;
  size_t pending_bytes_ = 0;
  bool is_ending_ = false;

  struct Edition {
    uint32_t number = 0;
    std::vector<Frame> frames;
    std::unordered_map<std::string, uint32_t> frame_ids;
    std::vector<Site> sites;
    std::deque<Kind> kinds;  // A vector would hold two copies of megabytes while it grows.
    uint32_t frames_stated = 0;
    uint32_t sites_stated = 0;
    uint32_t kinds_stated = 0;
  } edition_;

  struct Chapter {
    uint64_t number = 0;
    uint64_t started_us = 0;
    size_t bytes = 0;
    size_t definition_bytes = 0;
  } chapter_;
};

}  // namespace lockstep

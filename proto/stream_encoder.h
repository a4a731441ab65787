#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "proto/lockstep.pb.h"

namespace lockstep {

struct EncodedBatch {
  uint64_t number = 0;
  bool starts_chapter = false;
  std::string bytes;
};

// Turns one process's records and calls into batches. It starts chapters by itself, and restates
// and redefines in each what a reader needs to begin there.
class StreamEncoder {
 public:
  using SiteId = uint32_t;
  using KindId = uint32_t;

  StreamEncoder(uint64_t process_id, pb::Process process);

  // Definitions cost nothing on the wire until a call uses them. The stack's labels are ignored.
  SiteId DefineSite(const pb::Stack& stack);
  // `kind.site()` is a SiteId.
  KindId DefineKind(pb::CallKind kind);
  size_t kind_count() const { return kinds_.size(); }
  // Bounds memory where shapes or keys never repeat. Call it right after Take(); every SiteId and
  // KindId becomes invalid.
  void ForgetDefinitions();

  // Returns the call's sequence number. `integers` has one value per label without one.
  uint64_t Enter(KindId kind, uint64_t position, uint64_t time_us,
                 std::span<const int64_t> integers = {});
  void Finish(uint64_t sequence, uint64_t time_us);
  // Any record but a definition or steps. A Gap advances the sequence number by its calls.
  void Add(pb::Record record);

  bool has_records() const { return batch_.records_size() > 0; }
  // Roughly; take the batch well before this reaches kMaxBatchBytes.
  size_t pending_bytes() const { return pending_bytes_; }
  EncodedBatch Take(uint64_t time_us, uint64_t completion_lag_us = 0);

 private:
  static constexpr uint32_t kUndefined = UINT32_MAX;

  struct Frame {
    pb::Frame definition;
    uint32_t wire_id = kUndefined;
  };
  struct Site {
    std::vector<uint32_t> frames;
    uint32_t wire_id = kUndefined;
  };
  struct ChannelState {
    uint64_t next = 0;
    bool known = true;
  };
  struct Kind {
    pb::CallKind definition;
    ChannelState* channel = nullptr;
    std::vector<int64_t> previous_integers;
    uint32_t wire_id = kUndefined;
  };
  using ChannelKey = std::tuple<uint32_t, int, int32_t, int32_t>;

  static ChannelKey KeyOf(const pb::Channel& channel);
  void StartChapter();
  void Remember(const pb::Record& record);
  void ForgetClosedGroups();
  void Append(pb::Record record, bool is_definition);
  void AppendPosition(const ChannelKey& key, uint64_t next);
  uint32_t WireSite(SiteId id);
  void AppendStep(uint64_t head, uint64_t time_us);

  const uint64_t process_id_;
  const pb::Process process_;
  pb::Batch batch_;
  pb::Steps* open_steps_ = nullptr;
  size_t pending_bytes_ = 0;
  uint64_t next_number_ = 0;
  uint64_t next_sequence_ = 1;

  std::vector<Frame> frames_;
  std::unordered_map<std::string, uint32_t> frame_ids_;
  std::vector<Site> sites_;
  std::vector<Kind> kinds_;
  std::map<ChannelKey, ChannelState> channels_;
  std::vector<pb::Record> restated_;

  struct Chapter {
    uint32_t frames = 0;
    uint32_t sites = 0;
    uint32_t kinds = 0;
    uint64_t step_time_us = 0;
    uint64_t started_us = 0;
    size_t bytes = 0;
    size_t definition_bytes = 0;
  } chapter_;
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "proto/folded_writer.h"
#include "proto/stopwatch.h"
#include "proto/stream_decoder.h"
#include "proto/stream_state.h"

namespace lockstep {

// Rewrites a process's batches, one for one, so that they cost the collector of a very large job
// least. Every call stays, with its arguments, site, keys and counters. What goes:
//  - the times of calls that finished within their batch, for sums of own time and waits;
//  - the counts of ragged all_to_all calls, for a balance. They are kept for a while, to be sent if
//    the members' balances do not add up;
//  - all that the sender says more than once.
class StreamFolder : private StreamVisitor {
 public:
  // Takes every batch in turn, from the start of a chapter.
  EncodedBatch Fold(const std::string& bytes);
  // These take effect with the next batch.
  void StartChapter() { writer_.EndChapter(); }
  void StartEdition() { writer_.EndEdition(); }
  void SendCounts(uint64_t position);

 private:
  using Definition = FoldedWriter::Definition;

  struct Kind {
    Definition folded;
    std::shared_ptr<const pb::CallKind> ragged;  // In full, if its counts are folded.
    uint32_t balance = 0;
    uint64_t outer_loop = 0;  // A hash of the name of its outermost counter.
    bool may_count_epochs = false;
  };
  struct Exchange {
    uint64_t position = 0;
    std::shared_ptr<const pb::CallKind> kind;
  };
  struct OpenCall {
    Definition kind;
    uint64_t entered_us = 0;
    bool is_timed = false;  // Its thread is the stopwatch's.
    bool has_failed = false;
  };

  // What a batch holds, in order. Whether a call can do without its times shows only at the end.
  struct Entry {
    uint64_t sequence = 0;
    uint64_t time_us = 0;
    Definition kind;
    uint32_t balance = 0;
    std::vector<int64_t> integers;
  };
  struct Finish {
    uint64_t sequence = 0;
    uint64_t time_us = 0;
    std::optional<uint64_t>
        progress_us;  // When its group last finished a call, if since its entry.
  };
  using Item = std::variant<Entry, Finish, Stopwatch::Reading, pb::Record>;

  void OnChapter(const pb::Process& process, bool resumed) override;
  void OnRecord(const pb::Record& record) override;
  void OnEnter(uint32_t number, uint64_t sequence, uint64_t time_us,
               std::span<const int64_t> integers) override;
  void OnFinish(uint64_t sequence, uint64_t time_us) override;

  void OnKind(pb::Record record);
  void OnSamples(const pb::Samples& samples);
  void Note(const pb::Record& record);
  void Time(const Kind& kind, uint64_t time_us, std::span<const int64_t> integers);

  bool IsFoldedAway(uint64_t sequence) const;
  void Write(const Entry& entry);
  void Write(const Finish& finish);
  void Write(const Stopwatch::Reading& reading);
  void Write(const pb::Record& record);
  void WriteProgress();

  StreamDecoder decoder_;
  FoldedWriter writer_;
  StreamState state_;
  Stopwatch stopwatch_;
  pb::Process process_;
  std::vector<Definition> frames_;
  std::vector<Definition> sites_;
  std::vector<Kind> kinds_;
  std::map<uint32_t, std::pair<uint32_t, uint32_t>> rank_and_size_;  // By group.
  std::map<uint32_t, uint64_t> progress_us_;                         // By group.
  std::map<uint64_t, OpenCall> open_;
  std::deque<Exchange> exchanges_;
  std::vector<pb::Record> answers_;
  std::array<int64_t, 3> loop_place_{};  // Which loops the last call was in, and how far.
  uint64_t next_sequence_ = 0;           // As far as items have been written.

  struct Batch {
    uint64_t number = 0;
    uint64_t first_sequence = 0;
    uint64_t last_sequence = 0;
    std::set<std::string> restated;  // What the sender's chapter is expected to start with.
    std::vector<Item> items;
    std::map<uint64_t, uint64_t> durations_us;  // Of the calls that it finishes.
    bool needs_times = false;
  } batch_;
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "proto/lockstep.pb.h"
#include "proto/repetition.h"

namespace lockstep {

pb::Record PositionRecord(const pb::Channel& channel, uint64_t next);

// What a stream has said that still holds, kept for readers that did not hear it.
class StreamState {
 public:
  struct Channel {
    uint64_t next = 0;
    bool known = true;
    uint64_t last_batch = UINT64_MAX;  // That had a call on it.
  };

  // Valid until the next chapter.
  Channel& ChannelOf(const pb::Channel& channel);
  void Remember(const pb::Record& record, uint64_t batch);

  // The records that a chapter starts with.
  std::vector<pb::Record> StartChapter();
  // Adds the records that are due to be repeated in this batch.
  void Repeat(uint64_t batch, pb::Recap& recap);
  // Where each channel stands, and which joins are open.
  pb::Recap Standing() const;

 private:
  using ChannelKey = std::tuple<uint32_t, int, int32_t, int32_t>;
  struct Fact {
    pb::Record record;
    Repetition repetition;
  };

  static pb::Record PositionOf(const ChannelKey& key, uint64_t next);
  void RememberClose(const pb::Record& record, uint64_t batch);
  void ForgetClosedGroups();

  std::map<ChannelKey, Channel> channels_;
  std::vector<Fact> facts_;
  bool has_repetitions_ = false;
  bool had_gap_ = false;
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <map>
#include <queue>
#include <utility>
#include <vector>

#include "collector/model/units.h"
#include "collector/sources/traces/stream.h"

namespace lockstep {

// Gives the blocks of several streams in order of time. While its user works on one stretch of
// them, a second thread reads and checks the next, so the streams are not to be touched meanwhile.
class BlockMerger {
 public:
  struct Item {
    pb::Block block;
    uint64_t time_us = 0;  // Without its host's lead.
    uint64_t next_us = 0;  // Of the next item. After the last it is the largest number.
    bool is_collectors = false;
    // What its stream then passed over, up to the end of its next block.
    uint64_t bytes_after = 0;
    bool has_damage_after = false;
  };

  // Each stream has a block at hand.
  BlockMerger(const std::vector<TraceStream*>& streams,
              const std::map<const TraceStream*, Micros>& clock_leads);

  // Null at the end. An item lasts until the next call.
  const Item* Next();

 private:
  using Head = std::pair<uint64_t, size_t>;  // Time and index.

  void QueueHead(size_t index);
  void ReadAhead();

  std::vector<std::pair<TraceStream*, Micros>> streams_;  // With their leads.
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
  std::deque<Item> ahead_;
  std::deque<Item> at_hand_;
  size_t given_ = 0;
  std::future<void> reading_;  // Last, since destroying it waits for the thread.
};

}  // namespace lockstep

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "proto/console.pb.h"
#include "viewer/console/screen/text.h"

namespace lockstep::console {

namespace wire = pb::console;

// "X 1 blamed  w 63 waiting": the legend, with the counts.
Line CountRanks(const wire::JobView& job);

// Ranks by host, one letter each. Where they do not all fit, a strip has a letter for each host or
// run of hosts, and below it come as many hosts as do fit, the troubled ones first.
class RankMap {
 public:
  RankMap(const wire::JobView& job, int width, int height);

  // Marks `cursor`, and turns to the hosts around it.
  Lines Draw(std::optional<uint32_t> cursor) const;
  // The rank that most deserves a look.
  std::optional<uint32_t> Worst() const;
  // The next one that neither runs, waits nor has ended, round and round.
  std::optional<uint32_t> NextOdd(uint32_t rank) const;
  uint32_t Across(uint32_t rank, int steps) const;
  uint32_t Down(uint32_t rank, int rows) const;

 private:
  // A host's ranks, or as many of them as go on a line.
  struct Block {
    int host = 0;
    std::span<const uint32_t> ranks;
    std::span<const int> states;
    int worst = 0;
  };
  struct Place {
    int block = 0;
    int index = 0;
  };

  std::optional<Place> Find(std::optional<uint32_t> rank) const;
  Line DrawBlock(const Block& block, std::optional<uint32_t> cursor) const;
  Lines DrawStrip(int selected_host) const;

  const wire::JobView& job_;
  const int width_;
  std::vector<Block> blocks_;
  int name_width_ = 0;
  int range_width_ = 0;
  int block_width_ = 0;
  int columns_ = 1;
  int rows_ = 1;
  int strip_rows_ = 0;
};

}  // namespace lockstep::console

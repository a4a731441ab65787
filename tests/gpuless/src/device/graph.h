// Captured work. A launch replays the nodes on one stream in the order of their capture, which
// respects every dependency but never overlaps branches.
#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace gpuless {
// Queues a node's work on the stream that its graph is launched into.
using Replay = std::function<void(CUstream)>;
}  // namespace gpuless

struct CUgraphNode_st {
  gpuless::Replay replay;
  std::vector<CUgraphNode> dependencies;
};

struct CUgraph_st {
  unsigned id = 0;
  std::deque<CUgraphNode_st> nodes;  // A deque, because handles point into it.
  std::vector<std::shared_ptr<void>> user_objects;
};

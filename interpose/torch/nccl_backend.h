// PyTorch's NCCL backends. Their calls are recorded where they reach NCCL; this only explains them.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "interpose/runtime/group.h"
#include "interpose/torch/abi.h"

namespace lockstep {

class NcclBackend {
 public:
  // Null for a backend that is not recorded.
  static std::shared_ptr<NcclBackend> Find(const void* backend);
  // `pairs_connect_alone`: a send outside a batch may get a communicator of just the two ranks.
  static void Construct(const void* backend, const Pointer* store, int rank, int size,
                        const Pointer* options, bool pairs_connect_alone);
  static void Destroy(const void* backend);

  NcclBackend(Session& session, note::Group membership, bool pairs_connect_alone)
      : group(session, std::move(membership)), pairs_connect_alone(pairs_connect_alone) {}

  // Whether a call may have to wait for a communicator with this peer, or with all members.
  bool IsConnected(std::optional<uint32_t> peer);
  void SetConnected(std::optional<uint32_t> peer);

  Group group;
  const bool pairs_connect_alone;
  std::atomic<bool> coalescing = false;

 private:
  std::atomic<bool> connected_ = false;
  std::mutex mutex_;
  std::set<uint32_t> connected_peers_;
};

// Lasts while a backend shrinks. The backend that this makes has no store path of its own to be
// known by, so only its communicator is recorded.
class ShrinkScope {
 public:
  ShrinkScope();
  ShrinkScope(const ShrinkScope&) = delete;
  ~ShrinkScope();
};

}  // namespace lockstep

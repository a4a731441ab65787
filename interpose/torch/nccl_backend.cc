#include "interpose/torch/nccl_backend.h"

#include "interpose/runtime/arming.h"
#include "interpose/runtime/handle_table.h"
#include "interpose/runtime/local.h"
#include "interpose/torch/membership.h"
#include "interpose/torch/nccl_call.h"

namespace lockstep {
namespace {

using NcclBackends = HandleTable<NcclBackend>;

LOCKSTEP_THREAD_LOCAL int shrink_depth = 0;

}  // namespace

[[gnu::hot, gnu::flatten]] std::shared_ptr<NcclBackend> NcclBackend::Find(const void* backend) {
  Session* session = CurrentSession();
  return session != nullptr ? ProcessLocal<NcclBackends>(*session).Find(backend) : nullptr;
}

void NcclBackend::Construct(const void* backend, const Pointer* store, int rank, int size,
                            const Pointer* options, bool pairs_connect_alone) {
  Session* session = ArmRank();
  if (session == nullptr) return;
  Destroy(backend);
  if (rank < 0 || size <= 0 || shrink_depth > 0) return;
  auto made = std::make_shared<NcclBackend>(
      *session, MembershipOfBackend(*session, Backend::kTorchNccl, store, rank, size, options),
      pairs_connect_alone);
  if (NcclSplit::HasMadeCommunicator()) made->SetConnected(std::nullopt);
  ProcessLocal<NcclBackends>(*session).Bind(backend, std::move(made));
}

void NcclBackend::Destroy(const void* backend) {
  Session* session = CurrentSession();
  if (session == nullptr) return;
  if (const auto old = ProcessLocal<NcclBackends>(*session).Unbind(backend)) old->group.Close();
}

bool NcclBackend::IsConnected(std::optional<uint32_t> peer) {
  if (!peer) return connected_;
  const std::lock_guard lock(mutex_);
  return connected_peers_.contains(*peer);
}

void NcclBackend::SetConnected(std::optional<uint32_t> peer) {
  const std::lock_guard lock(mutex_);
  if (peer) {
    connected_peers_.insert(*peer);
  } else {
    connected_ = true;
  }
}

ShrinkScope::ShrinkScope() { ++shrink_depth; }

ShrinkScope::~ShrinkScope() { --shrink_depth; }

}  // namespace lockstep

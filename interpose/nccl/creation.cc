#include "interpose/nccl/creation.h"

#include <algorithm>
#include <set>
#include <vector>

#include "interpose/nccl/framework.h"
#include "interpose/nccl/launch.h"
#include "interpose/nccl/registry.h"
#include "interpose/runtime/key.h"
#include "interpose/runtime/system.h"

namespace lockstep {
namespace {

// Each way of making a child counts on its own, since different ranks take part.
constexpr uint64_t kBySplit = ExtendKey(0, "split");
constexpr uint64_t kByShrink = ExtendKey(0, "shrink");
constexpr uint64_t kByGrowth = ExtendKey(0, "grow");

uint64_t KeyOf(const ncclUniqueId& id) {
  return ExtendKey(0, std::string_view(id.internal, sizeof id.internal));
}

GroupLabel FrameworkLabel(uint32_t size) {
  FrameworkCall* framework = FrameworkCall::Innermost();
  return framework != nullptr ? framework->LabelCommunicator(size) : GroupLabel{};
}

note::Group ChildMembership(const Communicator& parent, uint64_t way, uint64_t ordinal) {
  const note::Group& membership = parent.group()->membership();
  return {.key = ExtendKey(ExtendKey(membership.key, way), ordinal),
          .parent = membership.id,
          .ambiguous = membership.ambiguous};
}

// Without a configuration, a child takes after its parent.
bool IsNonblocking(const ncclConfig_t* config, const Communicator* parent = nullptr) {
  const std::string_view forced = Environment("NCCL_COMM_BLOCKING");
  if (forced == "0" || forced == "1") return forced == "0";
  return config != nullptr ? config->blocking == 0 : parent != nullptr && parent->nonblocking();
}

// Binds the handle once NCCL has stored it, and ends the join once the communicator is usable.
void Deliver(Session& session, ncclResult_t result, ncclComm_t* made,
             const std::shared_ptr<Communicator>& communicator, ncclComm_t stored = nullptr) {
  WhenLaunched(session, result, [&session, made, communicator, stored](ncclResult_t launched) {
    Group* group = communicator->group();
    if (!IsAccepted(launched)) {
      if (group != nullptr) group->EndJoin(true);
      return;
    }
    ncclComm_t handle = stored != nullptr ? stored : __atomic_load_n(made, __ATOMIC_ACQUIRE);
    if (handle == nullptr) return ExpectCommunicator(session, made, communicator);
    BindCommunicator(session, handle, communicator);
    if (launched != ncclSuccess) return;
    group = communicator->AnnounceIfUsable(handle);
    if (group != nullptr) group->EndJoin(false);
  });
}

ncclResult_t Create(const NcclHook& hook, ncclComm_t* made, note::Group membership,
                    const ncclConfig_t* config, const Communicator* parent = nullptr) {
  CollectExpected(hook.session);  // The job may be about to reuse a slot.
  auto communicator = std::make_shared<Communicator>(
      hook.session, hook.library, std::move(membership), IsNonblocking(config, parent));
  const bool returns_at_once =
      communicator->nonblocking() || (parent != nullptr && parent->nonblocking());
  communicator->Announce().Join(std::nullopt, returns_at_once);
  ncclComm_t before = *made;
  const ncclResult_t result = hook.Forward();
  // In a group, the job may copy the handle and reuse its slot before the group ends.
  ncclComm_t after = __atomic_load_n(made, __ATOMIC_ACQUIRE);
  Deliver(hook.session, result, made, communicator, after != before ? after : nullptr);
  return result;
}

}  // namespace

ncclResult_t InitRank(const NcclHook& hook, ncclComm_t* made, int size, const ncclUniqueId* id,
                      int rank, const ncclConfig_t* config) {
  if (made == nullptr || id == nullptr || rank < 0 || rank >= size) return hook.Forward();
  return Create(hook, made,
                {.key = size == 1 ? PrivateKey(hook.session) : KeyOf(*id),
                 .rank = static_cast<uint32_t>(rank),
                 .size = static_cast<uint32_t>(size),
                 .label = FrameworkLabel(size),
                 .ambiguous = size > 1 && !Environment("NCCL_COMM_ID").empty()},
                config);
}

// All members are in this call, so nobody can be absent and there is no join.
ncclResult_t InitAll(const NcclHook& hook, ncclComm_t* made, int size) {
  const ncclResult_t result = hook.Forward();
  if (made == nullptr || !IsAccepted(result)) return result;
  note::Group membership{.key = PrivateKey(hook.session), .size = static_cast<uint32_t>(size)};
  for (int rank = 0; rank < size; ++rank) {
    membership.rank = rank;
    auto communicator = std::make_shared<Communicator>(hook.session, hook.library, membership,
                                                       IsNonblocking(nullptr));
    communicator->Announce();
    Deliver(hook.session, result, &made[rank], communicator);
  }
  return result;
}

ncclResult_t Split(const NcclHook& hook, ncclComm_t comm, int color, ncclComm_t* made,
                   const ncclConfig_t* config) {
  CollectExpected(hook.session);
  const auto parent = UseCommunicator(hook.session, comm);
  if (!parent || made == nullptr) return hook.Forward();
  GroupLabel label = FrameworkLabel(0);
  const ncclResult_t result = Control(hook, comm, Operation::kSplit);
  if (IsRejected(result)) return result;

  note::Group membership = ChildMembership(*parent, kBySplit, parent->CountChild(kBySplit));
  if (color == NCCL_SPLIT_NOCOLOR) return result;
  membership.key = ExtendKey(membership.key, static_cast<uint32_t>(color));
  membership.label = std::move(label);
  Deliver(hook.session, result, made,
          std::make_shared<Communicator>(hook.session, hook.library, std::move(membership),
                                         IsNonblocking(config, parent.get())));
  return result;
}

ncclResult_t Shrink(const NcclHook& hook, ncclComm_t comm, const int* excluded, int count,
                    ncclComm_t* made, const ncclConfig_t* config, int flags) {
  const auto parent = UseCommunicator(hook.session, comm);
  if (!parent || made == nullptr || excluded == nullptr || count <= 0) return hook.Forward();
  const note::Group& old = parent->group()->membership();
  const std::set<uint32_t> gone(excluded, excluded + count);
  if (gone.contains(old.rank) || *gone.rbegin() >= old.size) return hook.Forward();

  uint64_t way = kByShrink;
  for (const uint32_t rank : gone) way = ExtendKey(way, rank);
  note::Group membership = ChildMembership(*parent, way, parent->CountChild(way));
  membership.rank = old.rank - std::distance(gone.begin(), gone.lower_bound(old.rank));
  membership.size = old.size - gone.size();
  FrameworkLabel(
      membership.size);  // It has no name for the child yet, but must know that one is made.
  membership.label.timeout_ms = old.label.timeout_ms;
  for (uint32_t rank = 0; rank < old.size; ++rank) {
    const std::optional<uint32_t> global = GlobalRank(old.label, rank);
    if (global && !gone.contains(rank)) membership.label.members.push_back(*global);
  }
  // Its kernels will quit, and their markers fire without success.
  if ((flags & NCCL_SHRINK_ABORT) != 0) parent->SettleLaunches(Outcome::kFailed);
  return Create(hook, made, std::move(membership), config, parent.get());
}

ncclResult_t IssueGrowthId(const NcclHook& hook, ncclComm_t comm, const ncclUniqueId* id) {
  const ncclResult_t result = hook.Forward();
  if (result != ncclSuccess || id == nullptr) return result;
  if (const auto parent = UseCommunicator(hook.session, comm)) {
    const uint64_t key = ChildMembership(*parent, kByGrowth, parent->ChildrenMade(kByGrowth)).key;
    hook.session.Post(note::GroupAlias{KeyOf(*id), key});
  }
  return result;
}

ncclResult_t Grow(const NcclHook& hook, ncclComm_t comm, int size, const ncclUniqueId* id, int rank,
                  ncclComm_t* made, const ncclConfig_t* config) {
  if (made == nullptr || size <= 0) return hook.Forward();
  note::Group membership;
  const auto parent = UseCommunicator(hook.session, comm);
  if (parent) {
    membership = ChildMembership(*parent, kByGrowth, parent->CountChild(kByGrowth));
    membership.rank = parent->group()->membership().rank;
  } else if (comm == nullptr && id != nullptr && rank >= 0 && rank < size) {
    membership.key = KeyOf(*id);
    membership.rank = rank;
    membership.awaits_alias = true;
  } else {
    return hook.Forward();
  }
  membership.size = size;
  return Create(hook, made, std::move(membership), config, parent.get());
}

}  // namespace lockstep

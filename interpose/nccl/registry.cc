#include "interpose/nccl/registry.h"

#include <mutex>
#include <utility>
#include <vector>

#include "interpose/runtime/handle_table.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/system.h"

namespace lockstep {
namespace {

constexpr size_t kMaxExpected = 64;

struct Registry {
  HandleTable<Communicator> handles;
  std::mutex mutex;
  std::vector<std::pair<ncclComm_t*, std::shared_ptr<Communicator>>> expected;
};

// The job has already reused the slot. With one child expected, the new handle can only be that.
[[gnu::cold, gnu::noinline]] std::shared_ptr<Communicator> AdoptOnlyExpected(Registry& registry,
                                                                             ncclComm_t handle) {
  const std::lock_guard lock(registry.mutex);
  if (registry.expected.size() != 1) return nullptr;
  registry.handles.Bind(handle, std::move(registry.expected.back().second));
  registry.expected.clear();
  return registry.handles.Find(handle);
}

}  // namespace

std::shared_ptr<Communicator> FindCommunicator(Session& session, ncclComm_t handle) {
  auto& registry = ProcessLocal<Registry>(session);
  if (auto known = registry.handles.Find(handle)) [[likely]] {
    return known;
  }
  CollectExpected(session);
  return registry.handles.Find(handle);
}

std::shared_ptr<Communicator> UseCommunicator(Session& session, ncclComm_t handle) {
  if (handle == nullptr) return nullptr;
  auto communicator = FindCommunicator(session, handle);
  if (!communicator) communicator = AdoptOnlyExpected(ProcessLocal<Registry>(session), handle);
  if (!communicator) {
    session.PostLimitation(
        "The job uses a NCCL communicator that was made where lockstep could not see it, so its "
        "calls are not recorded.");
    return nullptr;
  }
  if (communicator->AnnounceIfUsable(handle) == nullptr) return nullptr;
  return communicator;
}

std::shared_ptr<Communicator> CommunicatorOf(Session& session, const note::Group& torch_group) {
  std::shared_ptr<Communicator> found;
  size_t count = 0;
  ProcessLocal<Registry>(session).handles.ForEach([&](const std::shared_ptr<Communicator>& each) {
    const Group* group = each->group();
    if (group == nullptr || group->closed() || group->membership().size != torch_group.size ||
        group->membership().label.name != torch_group.label.name) {
      return;
    }
    found = each;
    ++count;
  });
  return count == 1 && !torch_group.label.name.empty() ? found : nullptr;
}

void BindCommunicator(Session& session, ncclComm_t handle, std::shared_ptr<Communicator> made) {
  ProcessLocal<Registry>(session).handles.Bind(handle, std::move(made));
}

void UnbindCommunicator(Session& session, ncclComm_t handle) {
  ProcessLocal<Registry>(session).handles.Unbind(handle);
}

void ExpectCommunicator(Session& session, ncclComm_t* slot, std::shared_ptr<Communicator> made) {
  auto& registry = ProcessLocal<Registry>(session);
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.expected, [slot](const auto& entry) { return entry.first == slot; });
  if (registry.expected.size() == kMaxExpected) registry.expected.erase(registry.expected.begin());
  registry.expected.emplace_back(slot, std::move(made));
}

[[gnu::noinline]] void CollectExpected(Session& session) {
  auto& registry = ProcessLocal<Registry>(session);
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.expected, [&](const auto& entry) {
    ncclComm_t handle = ReadIfMapped<ncclComm_t>(entry.first).value_or(nullptr);
    if (handle == nullptr || registry.handles.Find(handle)) return false;
    registry.handles.Bind(handle, entry.second);
    if (Group* group = entry.second->group()) group->EndJoin(false);
    return true;
  });
}

}  // namespace lockstep

#include "interpose/torch/membership.h"

#include <utility>

#include "interpose/runtime/group.h"
#include "interpose/runtime/key.h"
#include "interpose/sites/calling_thread.h"
#include "interpose/torch/layout.h"
#include "interpose/torch/stores.h"

namespace lockstep {
namespace {

// The chain usually ends in "NAME/" and "DEVICE/".
std::string NameIn(const StorePath& path) {
  auto last = path.prefixes.rbegin();
  if (last != path.prefixes.rend() && (*last == "cpu/" || *last == "cuda/")) ++last;
  std::string name = last == path.prefixes.rend() ? "" : *last;
  if (name.ends_with('/')) name.pop_back();
  return name;
}

std::string DescriptionIn(const std::optional<FrameLocals>& frame) {
  return (frame ? frame->Text("group_desc") : std::nullopt).value_or("");
}

std::optional<GroupLabel> LabelFromPython(const StorePath& path) {
  auto frame = FrameLocals::Find("_new_process_group_helper", "distributed_c10d.py");
  auto members = frame ? frame->Ints("global_ranks_in_group") : std::nullopt;
  if (!frame) {  // Older versions split in Python.
    frame = FrameLocals::Find("split_group", "distributed_c10d.py");
    if (frame) members = frame->Ints("global_ranks_in_my_group");
  }
  if (!members) return std::nullopt;
  GroupLabel label{
      .name = members->empty() ? "0" : frame->Text("group_name").value_or(NameIn(path)),
      .whole_world = members->empty(),
      .members = {members->begin(), members->end()},
      .description = DescriptionIn(frame)};
  // TORCH_DISTRIBUTED_DEBUG=DETAIL checks each group's calls over a second one.
  if (!path.prefixes.empty() && path.prefixes.back().starts_with("pg_wrapper"))
    label.name += ":debug";
  return label;
}

GroupLabel Label(const StorePath& path) {
  if (auto label = LabelFromPython(path)) return std::move(*label);
  if (const SplitScope* split = SplitScope::Current()) return split->label();
  std::string name = NameIn(path);
  const bool is_default = name == "0";
  return {.name = std::move(name), .whole_world = is_default};
}

uint64_t Timeout(Session& session, const Pointer* options) {
  if (options->target == nullptr) return 0;
  const std::optional<uint64_t> timeout = ReadBackendTimeout(options->target);
  if (!timeout) {
    session.PostLimitation(
        "This PyTorch's options could not be read, so timeouts, and Gloo's reductions and the "
        "roots of its reduce calls, may be missing.");
  }
  return timeout.value_or(0);
}

}  // namespace

note::Group MembershipOfBackend(Session& session, Backend backend, const Pointer* store, int rank,
                                int size, const Pointer* options) {
  const StorePath path = FindStore(session, store->target);
  const bool is_private = !path.rooted && size == 1;
  note::Group membership{
      .backend = backend,
      .key = is_private ? PrivateKey(session) : ExtendKey(path.key, static_cast<uint64_t>(backend)),
      .rank = static_cast<uint32_t>(rank),
      .size = static_cast<uint32_t>(size),
      .label = Label(path),
      .ambiguous = !path.rooted && !is_private,
      .store_host = path.host};
  membership.label.timeout_ms = Timeout(session, options);
  if (membership.label.whole_world) membership.store_prefixes = path.prefixes;
  if (membership.label.members.size() != membership.size) membership.label.members.clear();
  return membership;
}

SplitScope::SplitScope(Session& session, const GroupLabel& parent, const Pointer* store,
                       const Vector<int>* ranks, const Pointer* options)
    : outer_(std::exchange(current_, this)) {
  label_.name = NameIn(FindStore(session, store->target));
  label_.timeout_ms = Timeout(session, options);
  label_.description = DescriptionIn(FrameLocals::Find("split_group", "distributed_c10d.py"));
  for (const int rank : ranks->items()) {
    if (const auto global = GlobalRank(parent, rank)) label_.members.push_back(*global);
  }
}

}  // namespace lockstep

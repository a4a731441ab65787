#include "interpose/attach/torch_groups.h"

#include "interpose/sites/python_dicts.h"

namespace lockstep::attach {
namespace {

constexpr std::string_view kC10d = "torch.distributed.distributed_c10d";
constexpr std::string_view kC10dFile = "torch/distributed/distributed_c10d.py";
constexpr FunctionName kInitProcessGroup{"init_process_group", kC10dFile};
constexpr FunctionName kNewGroupHelper{"_new_process_group_helper", kC10dFile};
constexpr size_t kMaxGroupNameBytes = 256;

Object DefaultGroup(const Interpreter& python) {
  return Attribute(python.reader(), python.Global(kC10d, "_world"), "_default_pg");
}

// From one of the module's dicts, whose keys are groups.
Object EntryOf(const Interpreter& python, std::string_view dict, Object group) {
  for (const auto& [key, value] : DictItems(python.reader(), python.Global(kC10d, dict))) {
    if (key == group) return value;
  }
  return 0;
}

uint32_t SizeOfGroup(const Interpreter& python, Object group) {
  const Object ranks = EntryOf(python, "_pg_group_ranks", group);
  return ranks == 0 ? 0 : python.reader().memory().Get<uint32_t>(ranks + kObjectSize);
}

// Only C++ knows it. A ProcessGroup has a table of methods, reference counts whose width depends on
// the release, its store, and then its rank and its size.
std::optional<uint32_t> RankInGroup(Memory memory, Object group, uint32_t size) {
  constexpr int kPybindValue = 16;
  const uintptr_t native = memory.Get(group + kPybindValue);
  for (const int offset : {24, 32}) {
    const auto rank = memory.Get<uint32_t>(native + offset);
    if (memory.Get<uint32_t>(native + offset + 4) == size && rank < size) return rank;
  }
  return std::nullopt;
}

std::string TextOf(const Interpreter& python, Object text) {
  return python.reader().Text(text, kMaxGroupNameBytes).value_or("");
}

}  // namespace

std::optional<Place> PlaceInTorch(const Interpreter& python) {
  const Object group = DefaultGroup(python);
  if (const uint32_t size = SizeOfGroup(python, group)) {
    if (const auto rank = RankInGroup(python.reader().memory(), group, size))
      return {{*rank, size}};
  }
  const auto rank = python.Count(python.Local(kInitProcessGroup, "rank"));
  if (!rank) return std::nullopt;
  return {{*rank, python.Count(python.Local(kInitProcessGroup, "world_size")).value_or(0)}};
}

std::vector<pb::WatchedProcess::Group> TorchGroups(const Interpreter& python) {
  const ObjectReader& reader = python.reader();
  const Object world = DefaultGroup(python);
  std::vector<pb::WatchedProcess::Group> groups;
  for (const auto& [object, name] : DictItems(reader, python.Global(kC10d, "_pg_names"))) {
    const uint32_t size = SizeOfGroup(python, object);
    if (size == 0) continue;
    pb::WatchedProcess::Group& group = groups.emplace_back();
    group.set_name(TextOf(python, name));
    group.set_size(size);
    group.set_backend(TextOf(python, EntryOf(python, "_pg_backend_config", object)));
    if (object == world) continue;
    for (const auto& entry : DictItems(reader, EntryOf(python, "_pg_group_ranks", object)))
      group.add_members(python.Count(entry.first).value_or(0));
  }
  return groups;
}

std::optional<pb::WatchedProcess::Group> GroupBeingJoined(const Interpreter& python,
                                                          uintptr_t thread_state) {
  const ObjectReader& reader = python.reader();
  const uintptr_t top = TopFrame(reader, thread_state);
  pb::WatchedProcess::Group group;
  if (const uintptr_t frame = FindFrame(reader, top, kInitProcessGroup)) {
    group.set_name("0");
    group.set_size(python.Count(LocalOf(reader, frame, "world_size")).value_or(0));
    return group;
  }
  const uintptr_t frame = FindFrame(reader, top, kNewGroupHelper);
  if (frame == 0 || !python.Count(LocalOf(reader, frame, "group_rank"))) return std::nullopt;
  const auto members = reader.Items(LocalOf(reader, frame, "global_ranks_in_group"));
  if (!members || members->empty()) return std::nullopt;
  group.set_name(TextOf(python, LocalOf(reader, frame, "group_name")));
  group.set_backend(TextOf(python, LocalOf(reader, frame, "backend")));
  group.set_size(members->size());
  for (const Object member : *members) group.add_members(python.Count(member).value_or(0));
  return group;
}

}  // namespace lockstep::attach

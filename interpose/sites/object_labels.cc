#include "interpose/sites/object_labels.h"

#include <cstdio>
#include <cstring>

#include "interpose/sites/gil_pause.h"
#include "interpose/sites/python_dicts.h"
#include "interpose/sites/source_paths.h"

namespace lockstep {
namespace {

constexpr size_t kMaxPackedKeys = 64;
constexpr size_t kMaxPackingFrames = 3;
constexpr size_t kMaxPackedCandidates = 3;
constexpr size_t kMaxRegisteredBytes = 32 << 10;
constexpr size_t kMaxModulesSeen = 1 << 16;
constexpr size_t kMaxModulePath = 512;

// Where PyTorch and Python keep the names that a user knows.
struct NamedObject {
  std::string_view file_suffix;
  std::string_view function;  // Empty for any.
  std::string_view variable;
  LabelRole role;
  std::string_view label;
};
constexpr NamedObject kNamedObjects[] = {
    {"/_fsdp_param_group.py", "", "self", LabelRole::kModule, "module"},
    {"/distributed/utils.py", "_sync_module_states", "module", LabelRole::kRegisteredNames,
     "state"},
    {"/threading.py", "_bootstrap_inner", "self", LabelRole::kThread, "thread"},
};

constexpr std::string_view kPackers[] = {"stack", "cat", "concat", "hstack", "tensor"};

Object ValueWhilePaused(const ObjectReader& reader, const RawFrame& frame, Variable variable) {
  if (variable.storage != Variable::Storage::kGlobals)
    return ValueInFrame(reader, frame.frame, variable);
  const Object name = CodeObject(reader, frame.code).NameObjectOf(variable);
  Object found = 0;
  TableOfDict(reader, reader.Reference(frame.frame + reader.layout().frame_globals))
      .ForEach(reader.memory(), [&](Object key, Object value) {
        if (key == name) found = value;
        return found == 0;
      });
  return found;
}

bool IsDictOfValues(const ObjectReader& reader, Object object) {
  if (TableOfDict(reader, object).count > 2 * kMaxPackedKeys) return false;
  const auto items = DictItems(reader, object);
  return !items.empty() && std::ranges::all_of(items, [&](const auto& item) {
    const std::string type = TypeName(reader, item.second);
    return reader.TypeOf(item.first) == reader.python().text_type &&
           (type.ends_with("Tensor") || type == "float" || type == "int");
  });
}

// The dicts of values in a frame, after the lists of their keys, which give the order as well. The
// sender keeps the first that the source shows to be packed.
std::vector<Variable> FindKeyHolders(const Python& python, const RawFrame& frame) {
  const ObjectReader reader(python, Memory::Direct());
  const std::vector<Variable> variables = CodeObject(reader, frame.code).Variables();
  const GilPause pause(python);
  if (!pause.holds()) return {};
  std::vector<Variable> holders;
  std::vector<Object> keys;
  for (const Variable variable : variables) {
    const Object value = ValueWhilePaused(reader, frame, variable);
    if (!IsDictOfValues(reader, value)) continue;
    holders.insert(holders.begin(), variable);
    for (const auto& item : DictItems(reader, value)) keys.push_back(item.first);
  }
  for (const Variable variable : keys.empty() ? std::vector<Variable>() : variables) {
    const Object value = ValueWhilePaused(reader, frame, variable);
    const Object type = reader.TypeOf(value);
    if (type != python.list_type && type != python.tuple_type) continue;
    const size_t count = reader.memory().Get(value + kObjectSize);
    if (count > 0 && count <= kMaxPackedKeys &&
        std::ranges::count(keys, reader.Items(value)->front()) > 0)
      holders.insert(holders.begin(), variable);
  }
  holders.resize(std::min(holders.size(), kMaxPackedCandidates));
  return holders;
}

}  // namespace

std::vector<ObjectLabel> FindObjectLabels(const Python& python, std::span<const RawFrame> frames,
                                          StackDescription& description) {
  const ObjectReader reader(python, Memory::Direct());
  std::vector<ObjectLabel> labels;
  size_t user_frames = 0;
  for (uint32_t index = 0; AreLabelsOn() && index < description.frames.size(); ++index) {
    const PythonFrame& frame = description.frames[index];
    const uint8_t raw = description.raw_frames[index];
    const CodeObject code(reader, frames[raw].code);
    const auto has = [&](LabelRole role) {
      return std::ranges::count(labels, role, &ObjectLabel::role) > 0;
    };
    const auto add = [&](LabelRole role, Variable variable, std::string name, bool sorts) {
      std::vector<LabelName>& names = description.label_names;
      if (names.size() > UINT8_MAX) return;
      labels.push_back({role, variable, raw, static_cast<uint8_t>(names.size()), sorts});
      names.push_back({index, std::move(name), role});
    };
    for (const NamedObject& named : kNamedObjects) {
      if (has(named.role) || !frame.file.ends_with(named.file_suffix) ||
          (!named.function.empty() && frame.function != named.function)) {
        continue;
      }
      if (const auto variable = code.FindLocal(named.variable))
        add(named.role, *variable, std::string(named.label), false);
    }
    const auto uses = [&](std::string_view name) { return code.Uses(name); };
    if (!IsUserFile(frame.file, python.layout.minor) || user_frames++ >= kMaxPackingFrames ||
        has(LabelRole::kPackedKeys) || std::ranges::none_of(kPackers, uses)) {
      continue;
    }
    const bool sorts = uses("sorted") || !(uses("values") || uses("items"));
    for (const Variable variable : FindKeyHolders(python, frames[raw]))
      add(LabelRole::kPackedKeys, variable, code.NameOf(variable), sorts);
  }
  return labels;
}

ObjectLabelText::ObjectLabelText(const Python& python, const RawFrame& frame,
                                 const ObjectLabel& label) {
  const GilPause pause(python);
  const ObjectReader reader(python, pause.holds() ? Memory::Direct() : Memory::Guarded());
  // Keys that were read while they changed would differ from the peers' for no reason.
  if (label.role == LabelRole::kPackedKeys && !pause.holds()) return;
  const Object value = ValueWhilePaused({python, Memory::Direct()}, frame, label.variable);
  if (label.role == LabelRole::kPackedKeys) {
    ReadKeys(reader, value, label.sorts);
  } else if (label.role == LabelRole::kModule) {
    Add(reader, Attribute(reader, value, "_module_fqn"));
  } else if (label.role == LabelRole::kThread) {
    ReadThreadName(reader, value);
  } else {
    large_.resize(kMaxRegisteredBytes);
    room_ = large_;
    if (ReadRegistered(reader, value, "_parameters", ""))
      ReadRegistered(reader, value, "_buffers", "");
  }
}

// False, with nothing added, if it is no string or there is no room.
bool ObjectLabelText::Add(const ObjectReader& reader, Object text, std::string_view path) {
  constexpr size_t kLongestEscape = 11;
  const Characters characters = reader.CharactersOf(text, kMaxLabelBytes);
  if (characters.width == 0 ||
      size_ + path.size() + kLongestEscape * (characters.count + 1) > room_.size())
    return false;
  if (size_ > 0) room_[size_++] = kSeparator;
  size_ += path.copy(&room_[size_], path.size());
  const Memory memory = reader.memory();
  for (uint32_t i = 0; i < characters.count; ++i) {
    const uintptr_t address = characters.address + size_t{i} * characters.width;
    const uint32_t letter = characters.width == 1   ? memory.Get<uint8_t>(address)
                            : characters.width == 2 ? memory.Get<uint16_t>(address)
                                                    : memory.Get<uint32_t>(address);
    if (letter >= ' ' && letter < 0x7f) {
      room_[size_++] = static_cast<char>(letter);
    } else {
      size_ += std::snprintf(&room_[size_], kLongestEscape, "\\u%04x", letter);
    }
  }
  return true;
}

void ObjectLabelText::ReadKeys(const ObjectReader& reader, Object container, bool sorts) {
  const Memory memory = reader.memory();
  const Object type = reader.TypeOf(container);
  std::array<Object, kMaxPackedKeys + 1> keys;
  size_t count = 0;
  if (type == reader.python().list_type || type == reader.python().tuple_type) {
    const uintptr_t first = type == reader.python().list_type
                                ? memory.Get(container + kListItems)
                                : container + reader.layout().tuple_items;
    count = std::min(memory.Get(container + kObjectSize), keys.size());
    for (size_t i = 0; i < count; ++i) keys[i] = memory.Get(first + 8 * i);
  } else {
    TableOfDict(reader, container).ForEach(memory, [&](Object key, Object /*value*/) {
      keys[count++] = key;
      return count < keys.size();
    });
    const auto bytes = [&](Object key) {
      const Characters text = reader.CharactersOf(key, kMaxLabelBytes);
      return std::string_view(reinterpret_cast<const char*>(text.address),
                              size_t{text.count} * text.width);
    };
    if (sorts) std::ranges::sort(keys.begin(), keys.begin() + count, {}, bytes);
  }
  const auto add = [&](Object key) { return Add(reader, key); };
  if (count > kMaxPackedKeys || !std::all_of(keys.begin(), keys.begin() + count, add)) size_ = 0;
}

// In the order of named_parameters() and named_buffers(). False once there is no more room.
// NOLINTNEXTLINE(misc-no-recursion): the path's length is limited.
bool ObjectLabelText::ReadRegistered(const ObjectReader& reader, Object module,
                                     std::string_view table, const std::string& path) {
  if (++modules_seen_ > kMaxModulesSeen || path.size() > kMaxModulePath) return false;
  for (const auto& [name, tensor] : DictItems(reader, Attribute(reader, module, table))) {
    if (TypeName(reader, tensor) != "NoneType" && !Add(reader, name, path)) return false;
  }
  for (const auto& [name, child] : DictItems(reader, Attribute(reader, module, "_modules"))) {
    const std::string inner = path + reader.Text(name, kMaxLabelBytes).value_or("") + ".";
    if (!ReadRegistered(reader, child, table, inner)) return false;
  }
  return true;
}

// Once for each thread, since the main thread is usually running Python meanwhile.
void ObjectLabelText::ReadThreadName(const ObjectReader& reader, Object thread) {
  [[gnu::tls_model("initial-exec")]] static thread_local char name[kMaxLabelBytes / 2];
  if (name[0] == '\0' && Add(reader, Attribute(reader, thread, "_name")))
    view().copy(name, sizeof name - 1);
  size_ = std::string_view(name).copy(room_.data(), room_.size());
}

}  // namespace lockstep

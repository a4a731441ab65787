#include "interpose/attach/frames.h"

#include <filesystem>

#include "interpose/sites/handled_exception.h"
#include "interpose/sites/hash.h"
#include "interpose/sites/python_dicts.h"
#include "interpose/sites/source_paths.h"
#include "interpose/sites/utf8.h"

namespace lockstep::attach {
namespace {

constexpr int kMaxWalks = 8;
constexpr size_t kMaxLabelsOfLook = 16;

}  // namespace

std::string FrameReader::AbsolutePath(const std::string& file) const {
  if (file.empty() || file.starts_with('/') || file.starts_with('<')) return file;
  std::error_code error;
  const auto folder = std::filesystem::read_symlink(FolderOf(target_.pid) + "/cwd", error);
  return ValidUtf8((folder / file).lexically_normal().string());
}

const FrameReader::Described* FrameReader::Describe(const RawFrame& raw) {
  const auto [entry, is_new] = described_.try_emplace({raw.code, raw.position});
  std::optional<Described>& described = entry->second;
  if (!is_new) return described ? &*described : nullptr;
  StackDescription description = DescribeStack(reader_, {&raw, 1});
  if (description.frames.empty()) return nullptr;

  PythonFrame python = description.frames.front();
  pb::Frame& frame = described.emplace().frame;
  frame.set_file(AbsolutePath(CodeObject(reader_, raw.code).File()));
  frame.set_line(python.line);
  frame.set_function(python.function);
  frame.mutable_loops()->Add(python.loops.begin(), python.loops.end());
  python.file = (frame.file().starts_with('/') ? target_.modules.root() : "") + frame.file();
  described->is_own = IsUserFile(python.file, reader_.layout().minor);
  if (!described->is_own) return &*described;
  described->description = std::move(description);
  frame.set_source(sources_.Line(python.file, python.line));
  if (!frame.source().empty() && !IsFrameworkFile(python.file)) {
    if (auto outline = OutlineOf(files_.Of(python.file), python))
      *frame.mutable_outline() = std::move(*outline);
  }
  return &*described;
}

const pb::Frame* FrameReader::FrameAt(Object code, int offset) {
  const Described* described = Describe({0, code, CodeObject(reader_, code).PositionOf(offset)});
  return described == nullptr ? nullptr : &described->frame;
}

// A running thread changes its frames as they are read, so a broken chain is read again.
std::vector<RawFrame> FrameReader::Walk(uintptr_t thread_state) {
  for (int walk = 0; walk < kMaxWalks; ++walk) {
    RawStack stack;
    const bool is_whole =
        WalkFrames(reader_, TopFrame(reader_, thread_state), [&](const RawFrame& frame) {
          stack.Add(frame);
          return CodeObject(reader_, frame.code).IsValid();
        });
    const std::span<const RawFrame> frames = stack.Finish();
    if (is_whole) return {frames.begin(), frames.end()};
    target_.pages.Forget();
  }
  return {};
}

void FrameReader::AddLabels(const RawFrame& raw, const Described& described, Look& look) const {
  const StackDescription& description = described.description;
  const PythonLayout& layout = reader_.layout();
  for (size_t i = 0; i < description.label_sources.size(); ++i) {
    const LabelSource& source = description.label_sources[i];
    const std::string& name = description.label_names[i].name;
    const Variable::Storage storage = source.variable.storage;
    const int dict =
        storage == Variable::Storage::kGlobals ? layout.frame_globals : layout.frame_names;
    const Object value = storage <= Variable::Storage::kCell
                             ? ValueInFrame(reader_, raw.frame, source.variable)
                             : DictItem(reader_, reader_.memory().Get(raw.frame + dict), name);
    const std::optional<std::string> text = reader_.Text(value, kMaxLabelBytes);
    const bool is_counter = source.is_loop_target && reader_.Int(value);
    const int64_t number = reader_.Int(value).value_or(0);
    if (is_counter) look.counters[{raw.frame, name}] = number;
    // Counters lie in outer frames, so strings leave room for them.
    const size_t room = is_counter ? 2 * kMaxLabelsOfLook : kMaxLabelsOfLook;
    if ((!text && !is_counter) || std::cmp_greater_equal(look.stack.labels_size(), room)) continue;
    pb::Label& label = *look.stack.add_labels();
    label.set_frame(look.stack.frames_size() - 1);
    label.set_name(name);
    if (text) {
      label.set_text(*text);
    } else {
      label.set_number(number);
    }
  }
}

// A `while` loop has no counter to be known by, but it nearly always counts something.
uint64_t FrameReader::HashOfIntegers(const RawFrame& raw) const {
  const PythonLayout& layout = reader_.layout();
  const Memory memory = reader_.memory();
  uint64_t hash = 0;
  const auto add = [&](Object value) {
    if (const auto number = reader_.Int(value)) hash = Mix(hash, *number);
  };
  for (const auto& entry : DictItems(reader_, memory.Get(raw.frame + layout.frame_names)))
    add(entry.second);
  const Object names = memory.Get(raw.code + layout.code_slot_names);
  const size_t slots = std::min<size_t>(memory.Get(names + kObjectSize), UINT8_MAX);
  for (uint32_t slot = 0; slot < slots; ++slot)
    add(ValueInFrame(reader_, raw.frame, {Variable::Storage::kSlot, slot}));
  return hash;
}

Look FrameReader::LookAt(uintptr_t thread_state) {
  Look look;
  for (const RawFrame& raw : Walk(thread_state)) {
    const Described* described = Describe(raw);
    if (described == nullptr) continue;
    *look.stack.add_frames() = described->frame;
    if (!described->is_own) continue;
    AddLabels(raw, *described, look);
    look.state = Mix(Mix(look.state, raw.code), Mix(raw.position, HashOfIntegers(raw)));
  }
  for (const pb::Label& label : look.stack.labels())
    look.state = MixBytes(look.state, label.text());
  return look;
}

std::optional<pb::Exception> FrameReader::Handled(uintptr_t thread_state) {
  const PythonLayout& layout = reader_.layout();
  const Memory memory = reader_.memory();
  const Object value = HandledBy(reader_, thread_state);
  if (value == 0) return std::nullopt;
  pb::Exception exception;
  exception.set_type(TypeName(reader_, value));
  auto& frames = *exception.mutable_stack()->mutable_frames();
  Object traceback = memory.Get(value + layout.exception_traceback);
  for (size_t i = 0; traceback != 0 && i < kMaxPythonFrames; ++i) {
    uintptr_t frame = memory.Get(traceback + kTracebackFrame);
    if (layout.frame_object_frame != PythonLayout::kAbsent)
      frame = memory.Get(frame + layout.frame_object_frame);
    const Object code = reader_.Reference(frame + layout.frame_code);
    if (const pb::Frame* at = FrameAt(code, memory.Get<int>(traceback + kTracebackOffset)))
      *frames.Add() = *at;
    traceback = memory.Get(traceback + kTracebackNext);
  }
  std::reverse(frames.begin(), frames.end());
  return exception;
}

}  // namespace lockstep::attach

#include "interpose/sites/stack_description.h"

#include <atomic>

#include "interpose/sites/plain_values.h"
#include "interpose/sites/secrets.h"
#include "interpose/sites/source_paths.h"
#include "proto/switches.h"

namespace lockstep {
namespace {

// A source's index must fit a byte. Arguments leave room for the loops of outer frames.
constexpr size_t kMaxSources = 255;
constexpr size_t kMaxSourcesWithArguments = 192;

constexpr size_t kMaxFramesWithValues = 4;

std::atomic<bool> labels_enabled = true;

// For the frame that is last in `description`.
void AddLabelSources(const CodeObject& code, const std::vector<Loop>& loops, uint8_t raw_frame,
                     StackDescription& description) {
  std::vector<LabelSource>& sources = description.label_sources;
  const uint32_t frame = description.frames.size() - 1;
  const auto add = [&](Variable variable, bool is_loop_target) {
    if (sources.size() >= (is_loop_target ? kMaxSources : kMaxSourcesWithArguments)) return;
    const auto same = [&](const LabelSource& source) {
      return source.raw_frame == raw_frame && source.variable == variable;
    };
    if (std::any_of(sources.begin(), sources.end(), same)) return;
    const bool is_plain_argument = !is_loop_target && variable.storage == Variable::Storage::kSlot;
    for (size_t i = sources.size();
         is_plain_argument && i > 0 && sources[i - 1].plain_arguments > 0;)
      ++sources[--i].plain_arguments;
    sources.push_back(
        {variable, raw_frame, is_loop_target, static_cast<uint8_t>(is_plain_argument)});
    description.label_names.push_back({frame, code.NameOf(variable)});
  };
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    for (const LoopTarget& target : loop->targets) {
      if (const std::optional<Variable> variable = code.VariableOf(target)) add(*variable, true);
    }
  }
  for (const Variable argument : code.Arguments()) {
    if (!IsSecretName(code.NameOf(argument))) add(argument, false);
  }
}

}  // namespace

void ReadLabelSetting() { labels_enabled = IsOn(kLabelsSwitch); }

bool AreLabelsOn() { return labels_enabled; }

StackDescription DescribeStack(const ObjectReader& reader, std::span<const RawFrame> frames) {
  StackDescription description;
  for (size_t i = 0; i < frames.size(); ++i) {
    const CodeObject code(reader, frames[i].code);
    if (!code.IsValid()) continue;
    const std::optional<int> unit = code.UnitAt(frames[i].position);
    if (!unit) continue;

    PythonFrame& frame = description.frames.emplace_back();
    description.raw_frames.push_back(i);
    frame.file = AbsoluteSourcePath(code.File());
    frame.function = code.Function();
    frame.line = code.Line(*unit);
    const std::vector<Loop> loops = code.LoopsAround(*unit);
    for (const Loop& loop : loops) frame.loops.push_back(code.Line(loop.unit));

    if (!IsUserFile(frame.file, reader.layout().minor)) continue;
    description.has_user_frame |= !IsFrameworkFile(frame.file);
    if (labels_enabled) AddLabelSources(code, loops, i, description);
  }
  return description;
}

CallStack ReadStack(const ObjectReader& reader, std::span<const RawFrame> frames,
                    WithValues values) {
  StackDescription description = DescribeStack(reader, frames);
  ChosenLabels chosen;
  ChooseLabels(reader, frames, description.label_sources, chosen);
  CallStack stack{.frames = std::move(description.frames)};
  for (const ChosenLabel& label : std::span(chosen.labels.data(), chosen.count)) {
    const LabelName& name = description.label_names[label.source];
    StackLabel& added = stack.labels.emplace_back(StackLabel{name.frame, name.name, label.number});
    if (label.text.width != 0) added.value = reader.Encode(label.text, kMaxLabelBytes);
  }
  size_t frames_left = values == WithValues::kYes && labels_enabled ? kMaxFramesWithValues : 0;
  for (uint32_t i = 0; i < stack.frames.size() && frames_left > 0; ++i) {
    const std::string& file = stack.frames[i].file;
    if (IsFrameworkFile(file) || !IsUserFile(file, reader.layout().minor)) continue;
    AddPlainValues(reader, frames[description.raw_frames[i]], i, stack.values);
    --frames_left;
  }
  return stack;
}

}  // namespace lockstep

#include "interpose/sender/stacks.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "interpose/sender/data_flow.h"
#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

constexpr size_t kMaxFunctionBytes = 200;

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool IsFrameworkFile(std::string_view file) {
  return Contains(file, "-packages/torch/") ||
         (Contains(file, "/lib/python3.") && !Contains(file, "-packages/"));
}

}  // namespace

void Stacks::Define(note::Site site) {
  SiteDefinition& definition = sites_[site.id] = std::move(site.definition);
  // The shim offers each container that might have been packed. The others lose their names.
  bool has_packed = false;
  for (LabelName& label : definition.label_names) {
    if (label.role != LabelRole::kPackedKeys || label.frame >= definition.frames.size()) continue;
    const PythonFrame& frame = definition.frames[label.frame];
    const std::vector<PythonStatement>& statements = python_files_.Of(frame.file);
    const std::optional<size_t> target = StatementAt(statements, frame.line);
    if (!has_packed && target && IsPackedInto(statements, *target, label.name)) {
      has_packed = true;
    } else {
      label.name.clear();
    }
  }
}

void Stacks::Define(const note::Generation& generation) {
  const uint32_t oldest_kept = std::exchange(generation_start_, generation.first_id);
  sites_.erase(sites_.begin(), sites_.lower_bound(oldest_kept));
  texts_.erase(texts_.begin(), texts_.lower_bound(oldest_kept));
}

pb::Stack Stacks::Frames(std::span<const PythonFrame> python, std::span<const uint64_t> native) {
  pb::Stack stack;
  for (const PythonFrame& from : python) {
    pb::Frame& frame = *stack.add_frames();
    frame.set_file(ValidUtf8(from.file));
    frame.set_line(from.line);
    frame.set_function(ValidUtf8(from.function));
    frame.mutable_loops()->Add(from.loops.begin(), from.loops.end());
    if (!IsFrameworkFile(from.file)) frame.set_source(sources_.Line(from.file, from.line));
  }
  const auto detail =
      python.empty() ? Symbolizer::Detail::kLines : Symbolizer::Detail::kExportedNames;
  for (const NativeFrame& from : symbolizer_.Symbolize(native, detail)) {
    pb::Frame& frame = *stack.add_frames();
    frame.set_file(ValidUtf8(from.file));
    frame.set_line(from.line);
    frame.set_function(ValidUtf8(from.function, kMaxFunctionBytes));
    frame.set_module(ValidUtf8(from.module));
    if (from.line != 0) frame.set_source(sources_.Line(from.file, from.line));
  }
  return stack;
}

pb::Stack Stacks::Convert(const CallStack& stack) {
  pb::Stack converted = Frames(stack.frames, stack.native);
  for (const StackLabel& from : stack.labels) {
    pb::Label& label = *converted.add_labels();
    label.set_frame(from.frame);
    label.set_name(ValidUtf8(from.name));
    if (const auto* text = std::get_if<std::string>(&from.value)) {
      label.set_text(ValidUtf8(*text));
    } else {
      label.set_number(std::get<int64_t>(from.value));
    }
  }
  for (const PlainValue& from : stack.values) {
    if (from.frame >= stack.frames.size()) continue;
    const PythonFrame& frame = stack.frames[from.frame];
    const std::vector<PythonStatement>& statements = python_files_.Of(frame.file);
    const std::optional<size_t> target = StatementAt(statements, frame.line);
    const auto lines = target ? AssignmentsOfTested(statements, *target, from.name) : std::nullopt;
    if (!lines) continue;
    pb::Stack::Value& value = *converted.add_values();
    value.set_frame(from.frame);
    value.set_name(ValidUtf8(from.name));
    value.set_value(ValidUtf8(from.value));
    value.set_is_length(from.is_length);
    value.mutable_assigned_at()->Add(lines->begin(), lines->end());
  }
  return converted;
}

pb::Stack Stacks::Convert(const note::SampledThread& thread) {
  CallStack stack = thread.stack;
  if (thread.slice.pc != 0) stack.native = symbolizer_.Unwind(thread.slice);
  return Convert(stack);
}

pb::Stack Stacks::Convert(const CapturedSite& site) {
  pb::Stack stack = FramesOf(site.site);
  uint32_t integers = AddLabels(site, *stack.mutable_labels());
  for (pb::Label& label : *stack.mutable_labels()) {
    if (label.has_text()) continue;
    label.set_number(site.label_values[std::countr_zero(integers)]);
    integers &= integers - 1;
  }
  return stack;
}

pb::Stack Stacks::FramesOf(uint32_t site) {
  const auto known = sites_.find(site);
  return known != sites_.end() ? Frames(known->second.frames, known->second.native) : pb::Stack();
}

pb::Stack Stacks::OutlinedFramesOf(uint32_t site) {
  pb::Stack stack = FramesOf(site);
  const auto known = sites_.find(site);
  if (known == sites_.end()) return stack;
  int index = 0;
  for (const PythonFrame& from : known->second.frames) {
    pb::Frame& frame = *stack.mutable_frames(index++);
    if (frame.source().empty() || Contains(from.file, "-packages/")) continue;
    if (auto outline = OutlineOf(python_files_.Of(from.file), from))
      *frame.mutable_outline() = std::move(*outline);
  }
  return stack;
}

void Stacks::AddHandled(uint32_t site, pb::CallKind& kind) {
  const auto known = sites_.find(site);
  if (known == sites_.end() || !known->second.handled) return;
  const HandledException& handled = *known->second.handled;
  kind.mutable_handled()->set_type(ValidUtf8(handled.type));
  if (handled.raised_at.line != 0)
    *kind.mutable_handled()->mutable_raised_at() = Frames({&handled.raised_at, 1}, {}).frames(0);
}

uint32_t Stacks::AddLabels(const CapturedSite& site,
                           google::protobuf::RepeatedPtrField<pb::Label>& labels) const {
  const auto known = sites_.find(site.site);
  if (known == sites_.end()) return 0;
  const std::vector<LabelName>& names = known->second.label_names;
  uint32_t integers = 0;
  for (size_t i = 0; i < std::min<size_t>(site.label_count, kMaxLabels); ++i) {
    const bool is_text = (site.text_mask >> i & 1) != 0;
    const auto text = texts_.find(static_cast<uint32_t>(site.label_values[i]));
    if (site.label_names[i] >= names.size() || (is_text && text == texts_.end())) continue;
    const LabelName& name = names[site.label_names[i]];
    if (name.name.empty()) continue;
    pb::Label& label = *labels.Add();
    label.set_frame(name.frame);
    label.set_name(ValidUtf8(name.name));
    label.set_role(static_cast<pb::Label::Role>(name.role));
    if (is_text) {
      label.set_text(ValidUtf8(text->second));
    } else {
      integers |= 1U << i;
    }
  }
  return integers;
}

}  // namespace lockstep

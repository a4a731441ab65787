// Reads the variables that may be labels, and chooses among them. Inline, for the hot path.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "interpose/sites/code_object.h"
#include "interpose/sites/frame_walk.h"
#include "interpose/sites/shared_variables.h"

namespace lockstep {

// Counters such as step and epoch lie in outer frames, so this many displace nearer strings.
inline constexpr size_t kReservedCounters = 4;

struct LabelSource {
  Variable variable;
  uint8_t raw_frame = 0;  // Index into the walked frames.
  bool is_loop_target = false;
  // How many sources from this one on are in a slot, and no loop's target.
  uint8_t plain_arguments = 0;
  mutable uint16_t dict_position = 0;  // Where the name was last found. Shared between threads.
};

struct ChosenLabel {
  uint8_t source;
  Characters text;  // With a width of 0 for a number.
  int64_t number;
};

struct ChosenLabels {
  size_t count = 0;
  std::array<ChosenLabel, kMaxLabels> labels;
  // What the texts of globals and cells point into. The last is for values that find no room.
  std::array<ObjectCopy, kMaxLabels + 1> copies;
};

inline Object ValueInFrame(const ObjectReader& reader, uintptr_t frame, Variable variable) {
  const Object value = reader.Reference(frame + reader.layout().frame_slots + 8 * variable.index);
  return variable.storage == Variable::Storage::kCell ? reader.CellContent(value) : value;
}

// Most sources are arguments that hold no string, so they are passed over in a loop of their own.
[[gnu::always_inline]] inline size_t SkipOtherArguments(const ObjectReader& reader,
                                                        std::span<const RawFrame> frames,
                                                        std::span<const LabelSource> sources,
                                                        size_t i) {
  const uintptr_t slots = reader.layout().frame_slots;
  const Object text_type = reader.python().text_type;
  if (i == sources.size()) return i;
  for (const size_t end = i + sources[i].plain_arguments; i < end; ++i) {
    const uintptr_t frame = frames[sources[i].raw_frame].frame;
    const Object value = reader.Reference(frame + slots + 8 * size_t{sources[i].variable.index});
    // For an unbound one, an object that is no string spares the loop a jump.
    const Object type = reader.memory().Get((value != 0 ? value : text_type) + kObjectType);
    if (type == text_type) [[unlikely]] {
      break;
    }
  }
  return i;
}

// `sources` are innermost first, and so is the result.
[[gnu::always_inline]] inline void ChooseLabels(const ObjectReader& reader,
                                                std::span<const RawFrame> frames,
                                                std::span<const LabelSource> sources,
                                                ChosenLabels& chosen) {
  auto& labels = chosen.labels;
  size_t count = 0;
  size_t counters = 0;
  for (size_t i = 0; (i = SkipOtherArguments(reader, frames, sources, i)) < sources.size(); ++i) {
    const LabelSource& source = sources[i];
    const bool full = count == kMaxLabels;
    if (full && counters >= kReservedCounters) break;
    if (full && !source.is_loop_target) continue;

    const RawFrame& frame = frames[source.raw_frame];
    Object value = 0;
    if (source.variable.storage != Variable::Storage::kSlot && !reader.memory().guarded()) {
      value = CopySharedValue(reader.python(), frame, source.variable, source.dict_position,
                              chosen.copies[count]);
    } else if (source.variable.storage <= Variable::Storage::kCell) {
      value = ValueInFrame(reader, frame.frame, source.variable);
    }

    if (reader.TypeOf(value) == reader.python().text_type) {
      const Characters text = reader.CharactersOf(value, kMaxLabelBytes);
      if (!full && text.width != 0) labels[count++] = {static_cast<uint8_t>(i), text, 0};
    } else if (source.is_loop_target) {
      const std::optional<int64_t> number = reader.Int(value);
      if (!number) continue;
      if (full) {
        size_t outermost_text = --count;
        while (labels[outermost_text].text.width == 0) --outermost_text;
        std::copy(labels.begin() + outermost_text + 1, labels.end(),
                  labels.begin() + outermost_text);
      }
      labels[count++] = {static_cast<uint8_t>(i), {}, *number};
      ++counters;
    }
  }
  chosen.count = count;
}

}  // namespace lockstep

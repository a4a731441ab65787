// Turns raw frames into files, lines and label sources. Slow, so captures cache the result.
#pragma once

#include <span>
#include <vector>

#include "interpose/sites/call_site.h"
#include "interpose/sites/frame_walk.h"
#include "interpose/sites/labels.h"

namespace lockstep {

struct StackDescription {
  std::vector<PythonFrame> frames;
  std::vector<LabelName> label_names;
  std::vector<LabelSource> label_sources;  // One for each name.
  std::vector<uint8_t> raw_frames;         // For each frame, its index among those walked.
  bool has_user_frame = false;
};

// Reads LOCKSTEP_LABELS. Until then, labels are on.
void ReadLabelSetting();
bool AreLabelsOn();

StackDescription DescribeStack(const ObjectReader& reader, std::span<const RawFrame> frames);

// The description with the labels' present values.
CallStack ReadStack(const ObjectReader& reader, std::span<const RawFrame> frames,
                    WithValues values = WithValues::kNo);

}  // namespace lockstep

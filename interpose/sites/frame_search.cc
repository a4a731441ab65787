#include "interpose/sites/frame_search.h"

#include "interpose/sites/labels.h"

namespace lockstep {
namespace {

CodeObject CodeOf(const ObjectReader& reader, uintptr_t frame) {
  return {reader, reader.Reference(frame + reader.layout().frame_code)};
}

}  // namespace

bool FrameRuns(const ObjectReader& reader, uintptr_t frame, FunctionName name) {
  const CodeObject code = CodeOf(reader, frame);
  return code.IsValid() && code.Function() == name.function &&
         code.File().ends_with(name.file_suffix);
}

uintptr_t FindFrame(const ObjectReader& reader, uintptr_t top, FunctionName name) {
  uintptr_t found = 0;
  WalkFrames(reader, top, [&](const RawFrame& frame) {
    if (FrameRuns(reader, frame.frame, name)) found = frame.frame;
    return found == 0;
  });
  return found;
}

Object LocalOf(const ObjectReader& reader, uintptr_t frame, std::string_view name) {
  const std::optional<Variable> variable = CodeOf(reader, frame).FindLocal(name);
  return variable ? ValueInFrame(reader, frame, *variable) : 0;
}

std::optional<int64_t> SpawnIndexOf(const ObjectReader& reader, uintptr_t frame) {
  return reader.Int(LocalOf(reader, frame, "i"));
}

}  // namespace lockstep

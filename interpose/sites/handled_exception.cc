#include "interpose/sites/handled_exception.h"

#include "interpose/sites/code_object.h"
#include "interpose/sites/gil_pause.h"
#include "interpose/sites/hash.h"
#include "interpose/sites/python_dicts.h"
#include "interpose/sites/source_paths.h"

namespace lockstep {
namespace {

// Calls `visit` with each entry's code and byte offset, outermost first.
template <typename Visitor>
void WalkTraceback(const ObjectReader& reader, Object exception, Visitor visit) {
  const PythonLayout& layout = reader.layout();
  Object entry = reader.Reference(exception + layout.exception_traceback);
  // Setting __traceback__ to None leaves that object in place of null.
  for (size_t depth = 0; entry != 0 && depth < kMaxPythonFrames &&
                         reader.memory().Get(reader.TypeOf(entry) + kTypeSize) > kTracebackOffset;
       ++depth, entry = reader.Reference(entry + kTracebackNext)) {
    uintptr_t frame = reader.Reference(entry + kTracebackFrame);
    if (layout.frame_object_frame != PythonLayout::kAbsent)
      frame = reader.Reference(frame + layout.frame_object_frame);
    visit(reader.Reference(frame + layout.frame_code),
          reader.memory().Get<int>(entry + kTracebackOffset));
  }
}

}  // namespace

// The thread keeps the exception alive, but another thread may replace its traceback.
uint64_t HashOfException(const Python& python, Object exception) {
  const GilPause pause(python);
  const ObjectReader reader(python, pause.holds() ? Memory::Direct() : Memory::Guarded());
  uint64_t hash = reader.TypeOf(exception);
  WalkTraceback(reader, exception,
                [&](Object code, int offset) { hash = Mix(hash, code, offset); });
  return hash;
}

HandledException DescribeException(const Python& python, Object exception) {
  const ObjectReader reader(python, Memory::Guarded());
  HandledException handled{TypeName(reader, exception)};
  int best = 0;
  WalkTraceback(reader, exception, [&](Object address, int offset) {
    const CodeObject code(reader, address);
    const auto unit = code.IsValid() ? code.UnitAt(code.PositionOf(offset)) : std::nullopt;
    if (!unit) return;
    std::string file = AbsoluteSourcePath(code.File());
    const int merit = !IsUserFile(file, python.layout.minor) ? 0 : IsFrameworkFile(file) ? 1 : 2;
    if (merit < best) return;
    best = merit;
    handled.raised_at = {std::move(file), code.Function(), code.Line(*unit)};
  });
  return handled;
}

}  // namespace lockstep

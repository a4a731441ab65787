#include "interpose/sites/calling_thread.h"

#include "interpose/sites/frame_search.h"
#include "interpose/sites/handled_exception.h"
#include "interpose/sites/native_stack.h"
#include "interpose/sites/own_frames.h"
#include "interpose/sites/stack_description.h"

namespace lockstep {
namespace {

constexpr size_t kMaxTextBytes = 1024;

// Gives what `read` makes of the thread's top frame, or an empty result if there is none.
template <typename Read>
auto WithOwnFrames(Read read) -> std::invoke_result_t<Read, const ObjectReader&, uintptr_t> {
  const Python* python = FindPython().python;
  if (python == nullptr) return {};
  const OwnFrames frames(*python);
  if (frames.top() == 0) return {};
  return read(ObjectReader(*python, Memory::Direct()), frames.top());
}

template <typename Convert>
auto ReadLocal(uintptr_t frame, std::string_view name, Convert convert) {
  return WithOwnFrames([&](const ObjectReader& reader, uintptr_t /*top*/) {
    return convert(reader, LocalOf(reader, frame, name));
  });
}

std::optional<std::vector<int64_t>> IntsOf(const ObjectReader& reader, Object sequence) {
  const std::optional<std::vector<Object>> items = reader.Items(sequence);
  if (!items) return std::nullopt;
  std::vector<int64_t> numbers;
  for (const Object item : *items) {
    const std::optional<int64_t> number = reader.Int(item);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

CallStack CurrentStack(WithValues values) {
  CallStack stack = WithOwnFrames([values](const ObjectReader& reader, uintptr_t top) {
    RawStack raw;
    WalkFrames(reader, top, [&raw](const RawFrame& frame) {
      raw.Add(frame);
      return true;
    });
    return ReadStack(reader, raw.Finish(), values);
  });
  stack.native = NativeStack();
  return stack;
}

std::optional<HandledException> CurrentException() {
  return WithOwnFrames(
      [](const ObjectReader& reader, uintptr_t /*top*/) -> std::optional<HandledException> {
        const Object exception = HandledBy(reader, reader.python().this_thread());
        if (exception == 0) return std::nullopt;
        HandledException handled = DescribeException(reader.python(), exception);
        const ObjectReader careful(reader.python(), Memory::Guarded());
        const auto arguments = careful.Items(careful.Reference(exception + kExceptionArguments));
        if (arguments && !arguments->empty())
          handled.message = careful.Text(arguments->front(), kMaxTextBytes).value_or("");
        return handled;
      });
}

std::optional<FrameLocals> FrameLocals::Find(std::string_view function,
                                             std::string_view file_suffix) {
  const uintptr_t frame = WithOwnFrames([&](const ObjectReader& reader, uintptr_t top) {
    return FindFrame(reader, top, {function, file_suffix});
  });
  return frame == 0 ? std::nullopt : std::optional(FrameLocals(frame));
}

std::optional<int64_t> FrameLocals::Int(std::string_view name) const {
  return ReadLocal(frame_, name, [](auto& reader, Object value) { return reader.Int(value); });
}

std::optional<std::string> FrameLocals::Text(std::string_view name) const {
  return ReadLocal(frame_, name,
                   [](auto& reader, Object value) { return reader.Text(value, kMaxTextBytes); });
}

std::optional<std::vector<int64_t>> FrameLocals::Ints(std::string_view name) const {
  return ReadLocal(frame_, name, IntsOf);
}

std::optional<int64_t> FrameLocals::Milliseconds(std::string_view name) const {
  return ReadLocal(frame_, name,
                   [](auto& reader, Object value) { return reader.Milliseconds(value); });
}

}  // namespace lockstep

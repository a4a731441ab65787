// The exception for which the calling thread is in an `except` or a `finally`.
#pragma once

#include "interpose/sites/call_site.h"
#include "interpose/sites/python_objects.h"

namespace lockstep {

// 0 if there is none, which costs three loads.
inline Object HandledBy(const ObjectReader& reader, uintptr_t thread) {
  const PythonLayout& layout = reader.layout();
  const Memory memory = reader.memory();
  // Each running generator has an entry of its own.
  for (uintptr_t entry = memory.Get(thread + layout.thread_handled); entry != 0;
       entry = memory.Get(entry + layout.handled_previous)) {
    const Object value = memory.Get(entry + layout.handled_value);
    constexpr uint64_t kIsException = 1 << 30;
    if (value != 0 && (memory.Get(reader.TypeOf(value) + kTypeFlags) & kIsException) != 0)
      return value;
  }
  return 0;
}

// Equal for exceptions of one type that came one way.
uint64_t HashOfException(const Python& python, Object exception);
HandledException DescribeException(const Python& python, Object exception);

}  // namespace lockstep

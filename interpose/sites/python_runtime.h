// The job's interpreter, found by symbol: nothing here links to Python or includes its headers.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "interpose/sites/layouts/python_layout.h"
#include "interpose/sites/real_dlsym.h"

namespace lockstep {

// The address of a Python object, or 0.
using Object = uintptr_t;

// All of these functions may be called without the GIL, but `dict_next` only under a GilPause.
struct Python {
  PythonLayout layout;

  Object bytes_type, cell_type, code_type, dict_type, int_type, list_type, text_type, tuple_type;

  uintptr_t runtime;  // _PyRuntime, which holds the GIL.
  size_t runtime_bytes;

  int (*is_initialized)();
  int (*is_finalizing)();
  uintptr_t (*this_thread)();
  uintptr_t (*main_interpreter)();
  uintptr_t (*first_thread)(uintptr_t interpreter);
  int (*dict_next)(Object dict, ssize_t* position, Object* key, Object* value);
  int (*add_pending_call)(int (*function)(void*), void* argument);
};

struct PythonSearch {
  const Python* python = nullptr;
  std::string limitation;  // Set if there is an interpreter that cannot be read.
};

// Searches at the first call.
const PythonSearch& FindPython();

// The layout for the text of Py_GetVersion, or null for a pre-release or an unknown version.
const PythonLayout* LayoutFor(std::string_view version);

// Sets `pointer` to a symbol of the process, and says whether it exists.
template <typename T>
bool Bind(T& pointer, const char* name) {
  pointer = reinterpret_cast<T>(RealDlsym(nullptr /* RTLD_DEFAULT */, name));
  return pointer != T{};
}

}  // namespace lockstep

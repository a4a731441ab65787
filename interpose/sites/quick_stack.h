// Looks at another thread's Python stack many times a second, by copies that cannot fault.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "interpose/sites/python_objects.h"
#include "interpose/sites/stack.h"

namespace lockstep {

// A look costs at most one system call for each frame, since what a position means is remembered.
class QuickStack {
 public:
  struct Look {
    uint32_t id = 0;                  // Equal for equal frames, from 1. 0 if there are none.
    bool is_in_library = false;       // The innermost frame is PyTorch's or the standard library's.
    std::vector<PythonFrame> frames;  // The job's own innermost ones, the first time for each id.
  };

  explicit QuickStack(const Python& python) : reader_(python, Memory::Guarded()) {}

  Look Take(uintptr_t thread_state);

 private:
  struct Place {
    PythonFrame frame;
    bool is_library = false;
    bool is_framework = false;
  };

  const Place* PlaceOf(Object code, uintptr_t position);

  const ObjectReader reader_;
  std::map<std::pair<Object, uintptr_t>, Place> places_;
  std::map<uint64_t, uint32_t> ids_;
  uint32_t last_id_ = 0;
};

// The address of the interpreter's int that is set while it collects garbage, or 0 if unknown.
uintptr_t FindCollectingFlag(const Python& python);

}  // namespace lockstep

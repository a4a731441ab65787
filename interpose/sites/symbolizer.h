// For the sender: turns a rank's native addresses into functions, files and lines.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "interpose/sites/stack_slice.h"

namespace lockstep {

struct NativeFrame {
  std::string function;  // Demangled, or empty.
  std::string file;      // Empty without debug information.
  uint32_t line = 0;
  std::string module;  // The path of the executable or library.
};

// Reads only the modules' own files, so it works after the rank has died. Not thread safe.
class Symbolizer {
 public:
  enum class Detail {
    kExportedNames,  // Module and exported function. Enough beside Python frames.
    kLines,          // Also local functions, files, lines and inlined calls.
  };

  Symbolizer();
  ~Symbolizer();

  // Takes the text of /proc/PID/maps. Text with no executable
  // mapping, as a dead process gives, changes nothing.
  void SetModules(std::string_view maps);

  // Innermost first, without the frames of liblockstep.so and those in no known module.
  std::vector<NativeFrame> Symbolize(std::span<const uint64_t> return_addresses, Detail detail);

  // The return addresses in a slice, innermost first, for Symbolize.
  std::vector<uint64_t> Unwind(const StackSlice& slice);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep

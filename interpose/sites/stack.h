// Stacks as plain values, for everything but the hot path. All text is valid UTF-8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace lockstep {

// A deeper Python stack loses its middle.
inline constexpr size_t kInnerPythonFrames = 96;
inline constexpr size_t kOuterPythonFrames = 32;
inline constexpr size_t kMaxPythonFrames = kInnerPythonFrames + kOuterPythonFrames;
// A deeper native stack loses its outer end.
inline constexpr size_t kMaxNativeFrames = 64;

inline constexpr size_t kMaxLabels = 8;
inline constexpr size_t kMaxLabelBytes = 64;

struct PythonFrame {
  std::string file;  // Absolute, or a name in angle brackets such as "<string>".
  std::string function;
  uint32_t line = 0;
  std::vector<uint32_t> loops;  // Lines of the enclosing `for` statements, outermost first.
};

// Numbered as in the schema.
enum class LabelRole : uint8_t { kVariable, kPackedKeys, kRegisteredNames, kModule, kThread };

// A variable that holds a number, a short string, True, False or None, or a container's length.
struct PlainValue {
  uint32_t frame = 0;
  std::string name;
  std::string value;  // As Python prints it.
  bool is_length = false;
};

struct StackLabel {
  uint32_t frame = 0;  // Index into the stack's Python frames.
  std::string name;
  std::variant<int64_t, std::string> value;
};

enum class WithValues : bool { kNo, kYes };

// Everything is innermost first.
struct CallStack {
  std::vector<PythonFrame> frames;
  std::vector<StackLabel> labels;  // At most kMaxLabels.
  std::vector<uint64_t> native;    // Return addresses, the shim's own included.
  std::vector<PlainValue> values;  // Only where they were asked for.
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collector/model/interned.h"

namespace lockstep {

struct Frame {
  // Whose code it is, best to cite first.
  enum class Origin { kUser, kFramework, kRuntime };

  std::string file;
  uint32_t line = 0;
  std::string function;
  std::string module;  // Empty for Python.
  std::string source;
  std::vector<uint32_t> loops;  // Lines of the enclosing `for` statements, outermost first.
  Origin origin = Origin::kRuntime;
};

// Frames innermost first: Python's, then native ones.
struct Site {
  explicit Site(std::vector<Interned<Frame>> stack);

  // The frame that a report cites: the user's innermost, or the best there is. Null without frames.
  const Frame* cited() const { return own.empty() ? nullptr : frames[cited_index].get(); }

  std::vector<Interned<Frame>> frames;
  std::vector<uint32_t> own;  // Indices of the frames that are not the runtime's, if there are any.
  uint32_t cited_index = 0;
  // Equal for the same path through the job's code, wherever a host keeps its files.
  uint64_t place = 0;
};

struct Label {
  uint32_t frame = 0;
  std::string name;
  std::optional<std::string> text;  // Unset for an integer.
  int64_t number = 0;               // Only in a Stack: a Call carries its own integers.
  uint64_t source = 0;              // Names the variable, equally on all ranks.
};

struct Stack {
  Interned<Site> site;
  std::vector<Label> labels;
};

// Whether the label is a variable of a framework that the user's code calls, or is called by.
bool IsFrameworks(const Label& label, const Site& site);
// Whether the string only tells a framework how to reduce.
bool IsSetting(const Label& key, const Site& site);

Frame::Origin OriginOf(const Frame& frame);
std::string_view BaseName(std::string_view path);

}  // namespace lockstep

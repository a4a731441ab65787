#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collector/model/interned.h"
#include "collector/model/secret.h"

namespace lockstep {

// A statement that decides whether a line runs. The schema's Outline says what each member holds.
struct Branch {
  enum class Type { kUnclear, kCondition, kLoop, kFixedLoop, kLoopExit, kHandler, kKey };

  Type type = Type::kUnclear;
  uint32_t line = 0;
  std::string source;
  uint32_t clause = 0;
  std::vector<Secret> names;
  std::optional<Rank> only_rank;
  std::vector<Secret> reads;
  bool reads_only_these = false;

  bool IsLoop() const { return type == Type::kLoop || type == Type::kFixedLoop; }
  bool operator==(const Branch&) const = default;
};

struct Frame {
  // Whose code it is, best to cite first.
  enum class Origin { kUser, kFramework, kRuntime };

  std::string file;
  uint32_t line = 0;
  std::string function;
  std::string module;  // Empty for Python.
  std::string source;
  std::vector<uint32_t> loops;  // Lines of the enclosing `for` statements, outermost first.
  std::optional<std::vector<Branch>> branches;  // Outermost first. Unset where unknown.
  // A later line uses the tensor of this line's asynchronous call, with no wait in between.
  uint32_t unawaited_use_line = 0;
  std::string unawaited_use_source;
  Origin origin = Origin::kRuntime;
};

// Frames innermost first: Python's, then native ones.
struct Site {
  explicit Site(std::vector<Interned<Frame>> stack);

  // The frame that a report cites: the user's innermost, or the best there is. Null without frames.
  const Frame* cited() const { return own.empty() ? nullptr : frames[cited_index].get(); }

  // Equal for sites that a report cites by the same line.
  uint64_t CitedLine() const;
  // Whether one of the job's own frames is at "FILE:LINE", where FILE is any tail of its path.
  bool Passes(std::string_view file_and_line) const;

  std::vector<Interned<Frame>> frames;
  std::vector<uint32_t> own;  // Indices of the frames that are not the runtime's, if there are any.
  uint32_t cited_index = 0;
  // Equal for the same path through the job's code, wherever a host keeps its files.
  uint64_t path = 0;
};

struct Label {
  // The schema's Label says what each is.
  enum class Role { kVariable, kPackedKeys, kRegisteredNames, kModule, kThread };

  // It names the parts of one tensor.
  bool IsList() const { return role == Role::kPackedKeys || role == Role::kRegisteredNames; }

  uint32_t frame = 0;
  Secret name;
  std::optional<Secret> text;  // Unset for an integer.
  int64_t number = 0;          // Only in a Stack: a Call carries its own integers.
  uint64_t source = 0;         // Names the variable, equally on all ranks.
  Role role = Role::kVariable;
};

// The names in a label that is a list.
std::vector<Secret> PartsOf(const Label& list);

// A variable that a condition or a loop reads.
struct TestedValue {
  uint32_t frame = 0;
  Secret name;
  Secret value;
  bool is_length = false;
  std::vector<uint32_t> assigned_at;  // The lines of its function that may change it.
};

struct Stack {
  Interned<Site> site;
  std::vector<Label> labels;
  std::vector<TestedValue> values;
};

// Whether the label is a variable of a framework that the user's code calls, or is called by.
bool IsFrameworks(const Label& label, const Site& site);
bool IsNamedBy(std::string_view file, uint32_t line, std::string_view file_and_line);
std::string_view BaseName(std::string_view path);

}  // namespace lockstep

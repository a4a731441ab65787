// Splits Python source into statements, and finds how they nest. It checks no grammar.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct PythonStatement {
  uint32_t line = 0;
  uint32_t last_line = 0;
  uint32_t indent = 0;
  std::string text;  // On one line, without comments.
  std::string code;  // The same, with blanks for what its strings hold.
  bool opens_block = false;
  std::optional<size_t> parent;    // The statement whose block holds it.
  std::optional<size_t> previous;  // In that block.

  // Its first word, but for `async`.
  std::string_view keyword() const;
};

// In the order of the source. The body of `if x: y` is a statement of its own.
std::vector<PythonStatement> SplitPython(std::string_view source);

// Of a clause and a body on one line, the last that calls anything.
std::optional<size_t> StatementAt(const std::vector<PythonStatement>& statements, uint32_t line);

// The `def` or `class` that holds a statement.
std::optional<size_t> FunctionOf(const std::vector<PythonStatement>& statements, size_t index);

bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words);

// Its names and keywords, without its numbers.
std::vector<std::string_view> WordsOf(std::string_view code);

}  // namespace lockstep

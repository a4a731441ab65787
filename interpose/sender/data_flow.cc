#include "interpose/sender/data_flow.h"

#include <algorithm>
#include <set>

namespace lockstep {
namespace {

using Names = std::set<std::string_view>;

constexpr size_t kMaxAssignments = 16;
constexpr int kMaxStepsOfPacking = 3;

// `word` lies in `code`.
std::string_view After(std::string_view code, std::string_view word) {
  return code.substr(word.data() + word.size() - code.data());
}

bool IsAttribute(std::string_view code, std::string_view word) {
  return word.data() != code.data() && word.data()[-1] == '.';
}

// Where its assignment's sign is, outside all brackets.
size_t FindAssignment(std::string_view code) {
  int depth = 0;
  for (size_t at = 1; at + 1 < code.size(); ++at) {
    const std::string_view before = code.substr(at - 1, 1);
    depth += IsAmong(before, {"(", "[", "{"}) - IsAmong(before, {")", "]", "}"});
    if (depth == 0 && code[at] == '=' && code[at + 1] != '=' &&
        !IsAmong(before, {"=", "!", "<", ">"}))
      return at;
  }
  return code.npos;
}

// A method may change its object.
Names ChangedBy(const PythonStatement& statement) {
  std::string_view code = statement.code;
  const std::string_view keyword = statement.keyword();
  if (keyword == "for") {
    code = code.substr(0, code.find(" in "));
  } else if (const size_t sign = FindAssignment(code);
             sign != code.npos && !statement.opens_block) {
    code = code.substr(0, std::min(sign, code.find('[', 1)));
  } else if (keyword != "del" && keyword != "with" && code.find(":=") == code.npos) {
    code = After(code, keyword).starts_with('.') ? keyword : "";
  }
  const std::vector<std::string_view> words = WordsOf(code);
  return {words.begin(), words.end()};
}

bool Packs(const PythonStatement& statement) {
  return std::ranges::any_of(WordsOf(statement.code), [&](std::string_view word) {
    return IsAmong(word, {"stack", "cat", "concat", "hstack", "tensor"}) &&
           After(statement.code, word).starts_with('(');
  });
}

// Whether it calls nothing but what lists, reshapes or sums up values, one for one.
bool OnlyRearranges(const PythonStatement& statement) {
  return std::ranges::all_of(WordsOf(statement.code), [&](std::string_view word) {
    return IsAttribute(statement.code, word) || !After(statement.code, word).starts_with('(') ||
           IsAmong(word, {"sorted", "list", "tuple", "zip", "enumerate", "float", "in"});
  });
}

// Adds its variables, but for those of which it takes one item by a written key.
void AddWholeReads(const PythonStatement& statement, Names& names) {
  for (const std::string_view word : WordsOf(statement.code)) {
    const std::string_view rest = After(statement.code, word);
    if (!IsAttribute(statement.code, word) && !rest.starts_with("[\"") && !rest.starts_with("['") &&
        !IsAmong(word, {"for", "in", "torch", "self"})) {
      names.insert(word);
    }
  }
}

}  // namespace

Reads ReadsOf(const PythonStatement& header) {
  std::string_view code = header.code;
  if (!IsAmong(header.keyword(), {"if", "elif", "while", "for"})) return {};
  if (header.keyword() == "for") code.remove_prefix(std::min(code.size(), code.find(" in ")));
  Reads reads{.are_all = true};
  for (const std::string_view word : WordsOf(code)) {
    const std::string_view next = After(code, word).substr(0, 1);
    if (IsAmong(word,
                {"if", "elif", "while", "and", "or", "not", "in", "is", "None", "True", "False"}) ||
        (next == "(" && !IsAttribute(code, word) &&
         IsAmong(word, {"len", "range", "enumerate", "zip", "reversed"}))) {
      continue;
    }
    if (IsAttribute(code, word) || IsAmong(next, {"(", "[", "."})) {
      reads.are_all = false;
    } else if (std::ranges::count(reads.names, word) == 0) {
      reads.names.push_back(word);
    }
  }
  return reads;
}

std::optional<std::vector<uint32_t>> AssignmentsOfTested(
    const std::vector<PythonStatement>& statements, size_t target, std::string_view name) {
  const std::optional<size_t> function = FunctionOf(statements, target);
  std::vector<uint32_t> lines;
  bool is_tested = false;
  for (size_t at = 0; at < statements.size(); ++at) {
    if (statements[at].code.find(name) == std::string::npos ||
        FunctionOf(statements, at) != function)
      continue;
    is_tested |= std::ranges::count(ReadsOf(statements[at]).names, name) > 0;
    if (ChangedBy(statements[at]).contains(name)) lines.push_back(statements[at].line);
  }
  return is_tested && lines.size() <= kMaxAssignments ? std::optional(lines) : std::nullopt;
}

bool IsPackedInto(const std::vector<PythonStatement>& statements, size_t target,
                  std::string_view name) {
  const std::optional<size_t> function = FunctionOf(statements, target);
  Names used;
  Names packed;
  AddWholeReads(statements[target], Packs(statements[target]) ? packed : used);
  // A loop's variable is assigned above the statement that uses it, so one pass upwards follows
  // all.
  int steps = 0;
  for (size_t at = target; at-- > function.value_or(0) && steps <= kMaxStepsOfPacking;) {
    const PythonStatement& statement = statements[at];
    if (FunctionOf(statements, at) != function) continue;
    const Names changed = ChangedBy(statement);
    const auto changes_one_of = [&](const Names& names) {
      return std::ranges::any_of(changed, [&](auto each) { return names.contains(each); });
    };
    if (packed.empty() && changes_one_of(used)) {
      AddWholeReads(statement, Packs(statement) ? packed : used);
      ++steps;
    } else if (changes_one_of(packed) && OnlyRearranges(statement)) {
      AddWholeReads(statement, packed);
    }
  }
  return packed.contains(name);
}

}  // namespace lockstep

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

// What is between the brackets of its call that packs values. Empty if it has none.
std::string_view PackedBy(std::string_view code) {
  for (const std::string_view word : WordsOf(code)) {
    const std::string_view rest = After(code, word);
    if (!IsAmong(word, {"stack", "cat", "concat", "hstack", "tensor"}) || !rest.starts_with('('))
      continue;
    int depth = 0;
    for (size_t at = 0; at < rest.size(); ++at) {
      depth += (rest[at] == '(') - (rest[at] == ')');
      if (depth == 0) return rest.substr(1, at - 1);
    }
  }
  return {};
}

// Whether it adds up the parts of a tensor anywhere outside `packed`. Their order is then lost.
bool AddsUp(std::string_view code, std::string_view packed) {
  return std::ranges::any_of(WordsOf(code), [&](std::string_view word) {
    const bool is_inside = !packed.empty() && word.data() >= packed.data() &&
                           word.data() < packed.data() + packed.size();
    return !is_inside &&
           IsAmong(word, {"sum", "mean", "norm", "vector_norm", "max", "min", "any", "all"});
  });
}

// Whether it calls nothing but methods, and what lists values one for one.
bool OnlyRearranges(std::string_view code) {
  return std::ranges::all_of(WordsOf(code), [&](std::string_view word) {
    return IsAttribute(code, word) || !After(code, word).starts_with('(') ||
           IsAmong(word, {"sorted", "list", "tuple", "zip", "enumerate", "float", "in"});
  });
}

// Adds its variables, but for those of which it takes one item.
void AddWholeReads(std::string_view code, Names& names) {
  for (const std::string_view word : WordsOf(code)) {
    if (!IsAttribute(code, word) && !After(code, word).starts_with('[') &&
        !IsAmong(word, {"for", "in", "torch", "self"})) {
      names.insert(word);
    }
  }
}

bool IsAround(const std::vector<PythonStatement>& statements, size_t clause, size_t index) {
  std::optional<size_t> at = statements[index].parent;
  while (at && at != clause) at = statements[*at].parent;
  return at.has_value();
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
  // A loop's variable is assigned above the statement that uses it, so one pass upwards follows
  // all.
  int steps = 0;
  for (size_t at = target + 1; at-- > function.value_or(0) && steps <= kMaxStepsOfPacking;) {
    // A loop around the call gives it one item at a time.
    if (FunctionOf(statements, at) != function || IsAround(statements, at, target)) continue;
    const std::string_view code = statements[at].code;
    const Names changed = ChangedBy(statements[at]);
    const auto changes_one_of = [&](const Names& names) {
      return std::ranges::any_of(changed, [&](auto each) { return names.contains(each); });
    };
    if (packed.empty() && (at == target || changes_one_of(used))) {
      const std::string_view parts = PackedBy(code);
      if (AddsUp(code, parts) || !OnlyRearranges(parts)) return false;
      AddWholeReads(parts.empty() ? code : parts, parts.empty() ? used : packed);
      ++steps;
    } else if (changes_one_of(packed) && OnlyRearranges(code)) {
      AddWholeReads(code, packed);
    }
  }
  return packed.contains(name);
}

}  // namespace lockstep

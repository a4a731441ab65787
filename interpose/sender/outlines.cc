#include "interpose/sender/outlines.h"

#include <algorithm>
#include <tuple>

#include "interpose/sender/data_flow.h"
#include "interpose/sender/unawaited_use.h"
#include "interpose/sites/source_reader.h"
#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

constexpr size_t kMaxOutlinedFiles = 16;
constexpr size_t kMaxOutlinedFileBytes = 512 << 10;
constexpr size_t kMaxBranches = 16;
constexpr size_t kMaxKeyBranches = 8;
constexpr size_t kMaxNames = 4;

using BranchRecord = pb::Outline::Branch;

// As in `while True:`, `for i in range(8):` and `for split in ("train", "test"):`.
bool HasFixedLength(const PythonStatement& loop) {
  const size_t in = loop.code.find(" in ");
  if (loop.keyword() == "while" || in == std::string::npos) return loop.code == "while True:";
  const std::vector<std::string_view> words = WordsOf(std::string_view(loop.code).substr(in + 4));
  return std::ranges::all_of(words, [](std::string_view word) {
    return IsAmong(word, {"range", "enumerate"});
  });
}

// The number in `if rank == 0:` or `if dist.get_rank() == 0 and verbose:`.
std::optional<uint32_t> OnlyRankOf(const std::string& code) {
  constexpr size_t kMostDigits = 6;
  if (code.find(" or ") != code.npos || code.find("not ") != code.npos) return std::nullopt;
  for (const std::string_view test : {"rank == ", "rank() == "}) {
    const size_t at = code.find(test);
    if (at == code.npos) continue;
    const size_t begin = at + test.size();
    const size_t digits = code.find_first_not_of("0123456789", begin) - begin;
    if (digits > 0 && digits <= kMostDigits) return std::stoul(code.substr(begin, digits));
  }
  return std::nullopt;
}

// The key in `logs["key"] = ...`.
std::optional<std::string> StoredKeyOf(const PythonStatement& statement) {
  const std::string& code = statement.code;
  const size_t assignment = code.find("] = ");
  if (assignment == code.npos) return std::nullopt;
  const size_t open = code.rfind('[', assignment);
  if (open == code.npos || open + 3 >= assignment) return std::nullopt;
  const char quote = code[open + 1];
  if ((quote != '"' && quote != '\'') || code.find(quote, open + 2) != assignment - 1)
    return std::nullopt;
  return statement.text.substr(open + 2, assignment - open - 3);
}

void AddReads(const PythonStatement& statement, BranchRecord& branch) {
  const Reads reads = ReadsOf(statement);
  for (size_t i = 0; i < std::min(reads.names.size(), kMaxNames); ++i)
    branch.add_reads(ValidUtf8(reads.names[i], kMaxLabelBytes));
  branch.set_reads_only_these(reads.are_all && reads.names.size() <= kMaxNames);
}

class Outliner {
 public:
  Outliner(const std::vector<PythonStatement>& statements, size_t target)
      : statements_(statements), target_(target), around_(Around(target)) {}

  std::optional<pb::Outline> Outline(const std::vector<uint32_t>& running_loops) {
    std::vector<uint32_t> loops;
    for (const size_t clause : around_) {
      if (Keyword(clause) == "for") loops.insert(loops.begin(), statements_[clause].line);
      AddClause(clause);
    }
    if (loops != running_loops) return std::nullopt;
    AddExits();
    const auto is_conditional = [](std::string_view word) {
      return IsAmong(word, {"if", "and", "or"});
    };
    if (std::ranges::any_of(WordsOf(statements_[target_].code), is_conditional))
      Add(BranchRecord::UNCLEAR, target_, statements_[target_].line);
    if (branches_.size() > kMaxBranches) return std::nullopt;
    std::ranges::stable_sort(branches_, {}, [](const BranchRecord& branch) {
      return branch.clause() != 0 ? std::min(branch.line(), branch.clause()) : branch.line();
    });
    if (!loops.empty()) AddKeys();
    pb::Outline outline;
    outline.mutable_branches()->Add(branches_.begin(), branches_.end());
    if (const std::optional<size_t> use = FindUnawaitedUse(statements_, target_)) {
      outline.set_unawaited_use_line(statements_[*use].line);
      outline.set_unawaited_use_source(
          ValidUtf8(statements_[*use].text, SourceReader::kMaxLineBytes));
    }
    return outline;
  }

 private:
  std::string_view Keyword(size_t index) const { return statements_[index].keyword(); }
  bool IsLoop(size_t index) const { return IsAmong(Keyword(index), {"for", "while"}); }
  bool IsAround(size_t index) const { return std::ranges::count(around_, index) > 0; }

  // The clauses that hold a statement within its function, innermost first.
  std::vector<size_t> Around(size_t index) const {
    std::vector<size_t> clauses;
    for (auto at = statements_[index].parent; at && !IsAmong(Keyword(*at), {"def", "class"});
         at = statements_[*at].parent) {
      clauses.push_back(*at);
    }
    return clauses;
  }

  // The tests that choose an arm of an `if`: its own, and those of the arms above it.
  std::vector<size_t> TestsOf(size_t clause) const {
    std::vector<size_t> tests;
    for (std::optional<size_t> at = clause; at && IsAmong(Keyword(*at), {"if", "elif", "else"});
         at = statements_[*at].previous) {
      if (Keyword(*at) != "else") tests.push_back(*at);
      if (Keyword(*at) == "if") break;
    }
    return tests;
  }

  // The statements that decide whether a clause's block is entered.
  std::vector<size_t> DecidersOf(size_t clause) const {
    if (IsAmong(Keyword(clause), {"except", "case"})) return {clause};
    return statements_[clause].code.starts_with("if __name__ ==") ? std::vector<size_t>{}
                                                                  : TestsOf(clause);
  }

  BranchRecord Describe(BranchRecord::Type type, size_t index, uint32_t clause) const {
    BranchRecord branch;
    branch.set_type(type);
    branch.set_line(statements_[index].line);
    branch.set_clause(clause);
    if (type != BranchRecord::UNCLEAR && type != BranchRecord::FIXED_LOOP)
      branch.set_source(ValidUtf8(statements_[index].text, SourceReader::kMaxLineBytes));
    return branch;
  }

  void Add(BranchRecord::Type type, size_t index, uint32_t clause) {
    const PythonStatement& statement = statements_[index];
    if (type != BranchRecord::UNCLEAR &&
        std::ranges::count(branches_, statement.line, &BranchRecord::line) > 0) {
      return;
    }
    BranchRecord& branch = branches_.emplace_back(Describe(type, index, clause));
    if (type != BranchRecord::UNCLEAR && type != BranchRecord::FIXED_LOOP)
      AddReads(statement, branch);
    if (type == BranchRecord::UNCLEAR || !IsAmong(statement.keyword(), {"for", "if", "elif"}))
      return;
    const std::string_view code = statement.code;
    std::vector<std::string_view> names =
        WordsOf(statement.keyword() == "for" ? code.substr(0, code.find(" in ")) : code);
    std::erase_if(names, [](std::string_view word) {
      return IsAmong(word, {"async", "for", "if", "elif", "and", "or", "not", "in", "is"});
    });
    for (size_t i = 0; names.size() <= kMaxNames && i < names.size(); ++i)
      branch.add_names(ValidUtf8(names[i], kMaxLabelBytes));
    if (const auto rank = OnlyRankOf(statement.code); rank && clause == statement.line)
      branch.set_only_rank(*rank);
  }

  void AddClause(size_t clause) {
    const PythonStatement& statement = statements_[clause];
    if (IsLoop(clause)) {
      Add(HasFixedLength(statement) ? BranchRecord::FIXED_LOOP : BranchRecord::LOOP, clause,
          statement.line);
    }
    const std::vector<size_t> deciders = DecidersOf(clause);
    for (const size_t decider : deciders) Add(BranchRecord::CONDITION, decider, statement.line);
    if (Keyword(clause) == "else" && deciders.empty())
      Add(BranchRecord::UNCLEAR, clause, statement.line);
    if (Keyword(clause) == "try") AddHandlers(clause);
  }

  void AddHandlers(size_t clause) {
    const uint32_t line = statements_[clause].line;
    for (size_t last = clause, at = clause + 1; at < statements_.size(); ++at) {
      if (statements_[at].previous != last) continue;
      if (!IsAmong(Keyword(at), {"except", "else", "finally"})) return;
      last = at;
      // After a `finally`, or a handler that raises again, the fault is the exception itself.
      if (Keyword(at) != "else") {
        Add(Keyword(at) == "except" && !Raises(at) ? BranchRecord::HANDLER : BranchRecord::UNCLEAR,
            at, line);
      }
    }
  }

  bool Raises(size_t handler) const {
    for (size_t at = handler + 1;
         at < statements_.size() && statements_[at].indent > statements_[handler].indent; ++at) {
      if (statements_[at].parent == handler && Keyword(at) == "raise") return true;
    }
    return false;
  }

  void AddExits() {
    const std::optional<size_t> function = FunctionOf(statements_, target_);
    for (size_t exit = 0; exit < statements_.size(); ++exit) {
      const std::string_view keyword = Keyword(exit);
      if (!IsAmong(keyword, {"continue", "break", "return"}) || exit == target_ ||
          FunctionOf(statements_, exit) != function) {
        continue;
      }
      const std::vector<size_t> clauses = Around(exit);
      const auto loop = std::ranges::find_if(clauses, [&](size_t clause) {
        return IsLoop(clause) && (keyword != "return" || IsAround(clause));
      });
      const bool leaves_loop = loop != clauses.end() && keyword != "continue";
      if ((loop != clauses.end() && !IsAround(*loop)) || (!leaves_loop && exit > target_)) continue;
      for (const size_t clause : clauses) {
        if (IsAround(clause)) break;
        for (const size_t decider : DecidersOf(clause)) {
          Add(leaves_loop ? BranchRecord::LOOP_EXIT : BranchRecord::CONDITION, decider,
              leaves_loop ? statements_[*loop].line : 0);
        }
      }
    }
  }

  // A key that the file stores in one place, under one condition, and puts in no dict's braces.
  void AddKeys() {
    std::map<std::string, std::vector<size_t>> stores;
    for (size_t at = 0; at < statements_.size(); ++at) {
      if (const auto key = StoredKeyOf(statements_[at])) stores[*key].push_back(at);
    }
    size_t added = 0;
    for (const auto& [key, places] : stores) {
      std::vector<size_t> deciders;
      for (const size_t clause : Around(places.front())) {
        if (!IsAround(clause)) std::ranges::copy(DecidersOf(clause), std::back_inserter(deciders));
      }
      if (places.size() != 1 || deciders.size() != 1 || IsInBraces(key)) continue;
      if (added++ == kMaxKeyBranches) return;
      BranchRecord& branch =
          branches_.emplace_back(Describe(BranchRecord::KEY, deciders.front(), 0));
      branch.add_names(ValidUtf8(key, kMaxLabelBytes));
      if (FunctionOf(statements_, deciders.front()) == FunctionOf(statements_, target_))
        AddReads(statements_[deciders.front()], branch);
    }
  }

  bool IsInBraces(const std::string& key) const {
    const std::string forms[] = {'"' + key + "\":", '\'' + key + "':"};
    return std::ranges::any_of(statements_, [&](const PythonStatement& statement) {
      return statement.text.find(forms[0]) != key.npos || statement.text.find(forms[1]) != key.npos;
    });
  }

  const std::vector<PythonStatement>& statements_;
  const size_t target_;
  const std::vector<size_t> around_;
  std::vector<BranchRecord> branches_;
};

}  // namespace

std::optional<pb::Outline> OutlineOf(const std::vector<PythonStatement>& statements,
                                     const PythonFrame& frame) {
  const std::optional<size_t> target = StatementAt(statements, frame.line);
  // A lambda or a comprehension has a frame, and no statements of its own.
  if (!target || (frame.function.starts_with('<') && frame.function != "<module>"))
    return std::nullopt;
  return Outliner(statements, *target).Outline(frame.loops);
}

const std::vector<PythonStatement>& PythonFiles::Of(const std::string& file) {
  if (files_.size() >= kMaxOutlinedFiles && !files_.contains(file)) files_.clear();
  const auto [entry, is_new] = files_.try_emplace(file);
  if (is_new) entry->second = SplitPython(ReadSource(file, kMaxOutlinedFileBytes));
  return entry->second;
}

}  // namespace lockstep

#include "interpose/sender/python_source.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace lockstep {
namespace {

constexpr std::string_view kBlockKeywords[] = {"if",    "elif",   "else",    "for",  "while",
                                               "try",   "except", "finally", "with", "def",
                                               "class", "match",  "case"};

bool IsWordByte(char byte) {
  const auto value = static_cast<unsigned char>(byte);
  return std::isalnum(value) != 0 || byte == '_' || value >= 0x80;
}

class PythonSplitter {
 public:
  explicit PythonSplitter(std::string_view source) : rest_(source) {}

  std::vector<PythonStatement> Split() {
    while (!rest_.empty()) {
      const char byte = rest_.front();
      if (byte == '"' || byte == '\'') {
        ReadString();
        continue;
      }
      rest_.remove_prefix(byte == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
      if (byte == '\n') {
        EndLine();
      } else if (byte == '\\') {
        is_continued_ = true;
      } else if (std::isspace(static_cast<unsigned char>(byte)) != 0) {
        AddBlank();
      } else if (byte != '#') {
        AddCode(byte);
      }
    }
    EndStatement();
    return std::move(statements_);
  }

 private:
  void Add(char text, char code) {
    if (open_.text.empty()) open_.line = line_;
    open_.last_line = line_;
    open_.text += text;
    open_.code += code;
  }

  void AddBlank() {
    if (open_.text.empty()) {
      ++open_.indent;
    } else if (open_.text.back() != ' ') {
      Add(' ', ' ');
    }
  }

  void AddCode(char byte) {
    Add(byte, byte);
    if (byte == '(' || byte == '[' || byte == '{') ++brackets_;
    if ((byte == ')' || byte == ']' || byte == '}') && brackets_ > 0) --brackets_;
    if (byte != ':' || brackets_ > 0 || rest_.starts_with('=') ||
        std::ranges::count(kBlockKeywords, open_.keyword()) == 0) {
      return;
    }
    open_.opens_block = true;
    const uint32_t indent = open_.indent;
    EndStatement();
    open_.indent = indent + 1;
  }

  void ReadString() {
    const bool is_long = rest_.starts_with(R"(""")") || rest_.starts_with("'''");
    const std::string_view quote = rest_.substr(0, is_long ? 3 : 1);
    Add(quote[0], quote[0]);
    rest_.remove_prefix(quote.size());
    for (bool is_escaped = false; !rest_.empty(); rest_.remove_prefix(1)) {
      const char byte = rest_.front();
      if (!is_escaped && (rest_.starts_with(quote) || (byte == '\n' && !is_long))) break;
      is_escaped = !is_escaped && byte == '\\';
      line_ += byte == '\n';
      Add(byte == '\n' ? ' ' : byte, ' ');
    }
    if (rest_.starts_with(quote)) rest_.remove_prefix(quote.size());
    Add(quote[0], quote[0]);
  }

  void EndLine() {
    if (std::exchange(is_continued_, false) || brackets_ > 0) {
      AddBlank();
    } else {
      EndStatement();
    }
    ++line_;
  }

  void EndStatement() {
    PythonStatement statement = std::exchange(open_, {});
    if (statement.text.empty()) return;
    if (statement.text.back() == ' ') {
      statement.text.pop_back();
      statement.code.pop_back();
    }
    if (!statements_.empty()) statement.parent = statements_.size() - 1;
    while (statement.parent && (statements_[*statement.parent].indent >= statement.indent ||
                                !statements_[*statement.parent].opens_block)) {
      statement.previous = statement.parent;
      statement.parent = statements_[*statement.parent].parent;
    }
    statements_.push_back(std::move(statement));
  }

  std::string_view rest_;
  uint32_t line_ = 1;
  uint32_t brackets_ = 0;
  bool is_continued_ = false;
  PythonStatement open_;
  std::vector<PythonStatement> statements_;
};

}  // namespace

std::string_view PythonStatement::keyword() const {
  std::string_view rest = code;
  if (rest.starts_with("async ")) rest.remove_prefix(6);
  return rest.substr(0, std::ranges::find_if_not(rest, IsWordByte) - rest.begin());
}

std::vector<PythonStatement> SplitPython(std::string_view source) {
  return PythonSplitter(source).Split();
}

std::optional<size_t> StatementAt(const std::vector<PythonStatement>& statements, uint32_t line) {
  std::optional<size_t> found;
  for (size_t at = 0; at < statements.size() && statements[at].line <= line; ++at) {
    const PythonStatement& statement = statements[at];
    if (statement.last_line >= line && (!found || statement.code.find('(') != std::string::npos))
      found = at;
  }
  return found;
}

std::optional<size_t> FunctionOf(const std::vector<PythonStatement>& statements, size_t index) {
  std::optional<size_t> at = statements[index].parent;
  while (at && !IsAmong(statements[*at].keyword(), {"def", "class"})) at = statements[*at].parent;
  return at;
}

bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::vector<std::string_view> WordsOf(std::string_view code) {
  std::vector<std::string_view> words;
  while (!code.empty()) {
    const size_t length = std::ranges::find_if_not(code, IsWordByte) - code.begin();
    if (length > 0 && std::isdigit(static_cast<unsigned char>(code[0])) == 0)
      words.push_back(code.substr(0, length));
    code.remove_prefix(std::max<size_t>(length, 1));
  }
  return words;
}

}  // namespace lockstep

#include "collector/sources/logs/lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/text.h"
#include "collector/sources/logs/voice.h"
#include "proto/format.h"

namespace lockstep::logs {
namespace {

constexpr size_t kChunkBytes = 256 << 10;
constexpr size_t kNarrowestTerminal = 40;
constexpr size_t kUsualTerminal = 80;
constexpr size_t kWidestTerminal = 512;

size_t ColumnsOf(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string_view WithoutPadding(std::string_view text) {
  while (!text.empty() && text.back() == ' ') text.remove_suffix(1);
  return text;
}

// Pasted text often has lost the escape character, and keeps the rest of a colour's code.
size_t EscapeBytesAt(std::string_view text) {
  const size_t bracket = text.starts_with('\x1b') ? 1 : text.starts_with("^[") ? 2 : 0;
  if (text.substr(bracket, 1) != "[") return bracket == 1 ? 1 : 0;
  const size_t end = text.find_first_not_of("0123456789;?", bracket + 1);
  if (end == text.npos || !IsLetter(text[end])) return bracket;
  return bracket > 0 || (text[end] == 'm' && end > 1) ? end + 1 : 0;
}

std::string_view WithoutColour(std::string_view text) {
  while (text.starts_with('\x1b')) text.remove_prefix(EscapeBytesAt(text));
  return text;
}

class LineJoiner {
 public:
  explicit LineJoiner(const LineSink& sink) : sink_(sink) {}

  // `text` ends where a line does.
  void Add(std::string_view text) {
    Split(text);
    has_colours_ = Has(text, "\x1b") || Has(text, "[0m");
    width_ = FindWidth();
    for (const Row& row : rows_) Join(row);
  }

  void Flush() {
    if (!held_.empty()) Emit(held_, held_number_);
    held_.clear();
  }

 private:
  // A line as it is in the file.
  struct Row {
    std::string_view text;
    uint64_t number = 0;
    std::string_view since_newline;  // With the progress bars that it overwrote.
  };

  void Split(std::string_view text) {
    rows_.clear();
    const bool has_returns = Has(text, "\r");
    // Where there is no newline at all, editors count the carriage returns.
    const bool counts_returns = number_ == 1 && !Has(text, "\n");
    const auto number = [&] { return counts_returns ? 1 + returns_ : number_; };
    while (!text.empty()) {
      const size_t newline = text.find('\n');
      std::string_view whole = text.substr(0, newline);
      text.remove_prefix(std::min(text.size(), whole.size() + 1));
      const size_t line_bytes = whole.size();
      while (whole.ends_with('\r')) whole.remove_suffix(1);
      std::string_view rest = whole;
      for (size_t end = 0; has_returns && (end = rest.find('\r')) != rest.npos;
           rest.remove_prefix(end + 1)) {
        if (end > 0) rows_.push_back({rest.substr(0, end), number()});
        ++returns_;
      }
      rows_.push_back({rest, number(), whole});
      returns_ += line_bytes - whole.size();
      number_ += newline != text.npos ? 1 : 0;
    }
  }

  // A terminal's: no row is wider, and some that fill it go on in the next. 0 if there is none.
  size_t FindWidth() const {
    size_t width = 0;
    for (const Row& row : rows_) {
      if (row.text.size() > width) width = std::max(width, ColumnsOf(WithoutPadding(row.text)));
      if (width > kWidestTerminal) return 0;
    }
    size_t continued = 0;
    for (size_t i = 1; width >= kNarrowestTerminal && i < rows_.size(); ++i) {
      const std::string_view row = rows_[i - 1].text;
      if (row.size() >= width && ColumnsOf(WithoutPadding(row)) == width &&
          Continues(row, rows_[i].text)) {
        // One such row may be chance, unless the next begins as no line does.
        const std::string_view next = WithoutColour(rows_[i].text);
        if (next.starts_with("  ") || next.starts_with('\t')) continue;
        const bool is_mid_line = width >= kUsualTerminal && !IsUpper(next.front()) &&
                                 next.front() != '[' && !row.ends_with('.');
        if (++continued == 2 || is_mid_line) return width;
      }
    }
    return 0;
  }

  // Otherwise it has the prefix of the line before, or begins as PyTorch's lines do.
  static bool Continues(std::string_view line, std::string_view next) {
    constexpr size_t kCompared = 8;
    line = WithoutColour(line);
    next = WithoutColour(next);
    // Rich fills the terminal's width with its boxes.
    if (line.ends_with("│") || line.ends_with("╮") || line.ends_with("╯")) return false;
    if (next.substr(0, next.find(' ')).ends_with("Error:") && !Has(line, "]:")) return false;
    const auto is_alike = [](char a, char b) { return a == b || (IsDigit(a) && IsDigit(b)); };
    const bool has_same_start =
        next.size() >= kCompared && !Trimmed(next.substr(0, kCompared)).empty() &&
        std::ranges::equal(line.substr(0, kCompared), next.substr(0, kCompared), is_alike);
    return !Trimmed(next).empty() && !has_same_start && !BeginsRecord(next);
  }

  // Whatever the width, as when only a part of the log was pasted from a terminal.
  static bool IsCutWatchdogLine(std::string_view line) {
    return !line.empty() && line.back() != '.' && Has(line, "Watchdog caught") &&
           !Has(line, " timing out");
  }

  // How many spaces were lost at the end of a row that goes on, or nothing if it does not.
  std::optional<size_t> SpacesAtWrap(const Row& row) const {
    constexpr size_t kMostSpaces = 2;
    if (width_ == 0 || row.since_newline.size() < width_ / 2) return std::nullopt;
    const std::string_view whole = WithoutPadding(row.since_newline);
    // Some wrap at a space, and leave it there.
    if (whole.size() + 1 == row.since_newline.size() && whole.size() < width_) return 1;
    for (const size_t columns :
         {ColumnsOf(WithoutPadding(row.text)), ColumnsOf(whole), whole.size()}) {
      if (columns <= width_ && columns + kMostSpaces >= width_) return width_ - columns;
    }
    return std::nullopt;
  }

  void Join(const Row& row) {
    if (held_.size() > kMaxReadOfLine || (!held_.empty() && !Continues(held_, row.text))) Flush();
    const std::string_view text = WithoutPadding(row.text);
    std::optional<size_t> spaces = SpacesAtWrap(row);
    if (held_.empty() && !spaces && !IsCutWatchdogLine(text)) return Emit(text, row.number);
    if (held_.empty()) held_number_ = row.number;
    held_ += text;
    if (!spaces && IsCutWatchdogLine(held_)) spaces = row.text.size() == text.size() + 1 ? 1 : 0;
    if (!spaces) return Flush();
    held_.append(*spaces, ' ');
  }

  void Emit(std::string_view text, uint64_t number) {
    // A bar that never returns the carriage can make a line of any length, with the news at its
    // end.
    if (text.size() > kMaxReadOfLine) {
      EmitPlain(text.substr(0, kMaxReadOfLine / 2), number);
      text.remove_prefix(text.size() - kMaxReadOfLine / 2);
    }
    EmitPlain(text, number);
  }

  void EmitPlain(std::string_view text, uint64_t number) {
    if (!has_colours_) return sink_(text, number);
    plain_.clear();
    for (size_t at = 0; (at = text.find_first_of("\x1b^[")) != text.npos;) {
      const size_t escape = EscapeBytesAt(text.substr(at));
      plain_ += text.substr(0, escape == 0 ? at + 1 : at);
      text.remove_prefix(at + std::max<size_t>(escape, 1));
    }
    sink_(plain_ += text, number);
  }

  const LineSink& sink_;
  std::vector<Row> rows_;
  uint64_t number_ = 1;
  uint64_t returns_ = 0;
  size_t width_ = 0;
  bool has_colours_ = false;
  std::string held_;
  uint64_t held_number_ = 0;
  std::string plain_;
};

}  // namespace

void ReadLines(ByteStream& stream, const LineSink& each_line) {
  LineJoiner joiner(each_line);
  std::string buffer;
  size_t held = 0;
  for (bool is_over = false; !is_over;) {
    buffer.resize(std::max(buffer.size(), held + kChunkBytes));
    const size_t read = stream.Read(buffer.data() + held, kChunkBytes);
    is_over = read < kChunkBytes;
    const size_t last = std::string_view(buffer).substr(held, read).find_last_of("\r\n");
    const size_t whole = is_over ? held + read : last == buffer.npos ? 0 : held + last + 1;
    held += read - whole;
    if (held > kMaxLineBytes) {
      throw InputError(fmt::format(
          "has a line longer than the limit of {} MiB; shorten its lines with `cut -b -10000`",
          kMaxLineBytes >> 20));
    }
    if (whole == 0) continue;
    joiner.Add({buffer.data(), whole});
    std::memmove(buffer.data(), buffer.data() + whole, held);
  }
  joiner.Flush();
}

}  // namespace lockstep::logs

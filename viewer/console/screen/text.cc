#include "viewer/console/screen/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cwchar>
#include <numeric>

namespace lockstep::console {
namespace {

constexpr int kColumnGap = 2;

// These have no width and would reorder the rest of the line.
bool ChangesDirection(wchar_t letter) {
  return letter == 0x061c || letter == 0x200e || letter == 0x200f ||
         (letter >= 0x202a && letter <= 0x202e) || (letter >= 0x2066 && letter <= 0x2069);
}

}  // namespace

void Line::Push(Glyph glyph) {
  glyphs_.push_back(glyph);
  width_ += glyph.width;
}

Line& Line::Add(std::string_view text, Style style) {
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t letter = 0;
    const size_t bytes = std::mbrtowc(&letter, text.data(), text.size(), &state);
    const int width = bytes == 0 || bytes > text.size() ? -1 : wcwidth(letter);
    if (width < 0 || ChangesDirection(letter)) {
      Add(fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front())), style);
      text.remove_prefix(1);
    } else {
      Push({letter, static_cast<uint8_t>(width), style});
      text.remove_prefix(bytes);
    }
  }
  return *this;
}

Line& Line::Add(const Line& other) {
  for (const Glyph& glyph : other.glyphs_) Push(glyph);
  return *this;
}

Line& Line::PadTo(int width) {
  while (width_ < width) Push({});
  return *this;
}

Line& Line::Clip(int width) {
  if (width_ <= width) return *this;
  const int dots = std::clamp(width - 1, 0, 2);
  for (; !glyphs_.empty() && width_ > width - dots; glyphs_.pop_back())
    width_ -= glyphs_.back().width;
  return Add(std::string(dots, '.'));
}

Line& Line::Select() {
  for (Glyph& glyph : glyphs_) glyph.is_selected = true;
  return *this;
}

std::string Line::Plain() const {
  std::string text;
  std::mbstate_t state{};
  for (const Glyph& glyph : glyphs_) {
    char bytes[MB_LEN_MAX];
    text.append(bytes, std::wcrtomb(bytes, glyph.letter, &state));
  }
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

Lines Line::Wrap(int width, int indent) const {
  Lines lines;
  indent = std::min(indent, width / 2);
  for (size_t first = 0; first < glyphs_.size() || lines.empty();) {
    Line& line = lines.emplace_back().PadTo(first == 0 ? 0 : indent);
    size_t end = first;
    size_t word_end = first;
    for (int used = line.width_; end < glyphs_.size(); ++end) {
      if (glyphs_[end].letter == L' ' && used > width / 2) word_end = end;
      used += glyphs_[end].width;
      if (used > width && end > first) break;
    }
    if (end < glyphs_.size() && word_end > first) end = word_end;
    for (; first < end; ++first) line.Push(glyphs_[first]);
    while (first < glyphs_.size() && glyphs_[first].letter == L' ') ++first;
  }
  return lines;
}

void Append(Lines& lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

Lines FirstOf(Lines lines, int count, int width) {
  if (std::ssize(lines) <= count) return lines;
  lines.resize(std::max(count, 0));
  if (!lines.empty()) lines.back().Add(" ..").Clip(width);
  return lines;
}

Lines Table(const std::vector<Lines>& rows, int width) {
  std::vector<int> widths;
  for (const Lines& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].width());
  }
  const int gaps = kColumnGap * (static_cast<int>(widths.size()) - 1);
  for (int excess = std::accumulate(widths.begin(), widths.end(), gaps) - width;
       excess > 0 && !widths.empty(); --excess) {
    --*std::ranges::max_element(widths);
  }
  Lines lines;
  for (const Lines& row : rows) {
    Line& line = lines.emplace_back();
    int column = 0;
    for (size_t i = 0; i < row.size(); column += widths[i++] + kColumnGap)
      line.PadTo(column).Add(Line(row[i]).Clip(widths[i]));
  }
  return lines;
}

int WidthOf(const Lines& lines) {
  int width = 0;
  for (const Line& line : lines) width = std::max(width, line.width());
  return width;
}

}  // namespace lockstep::console

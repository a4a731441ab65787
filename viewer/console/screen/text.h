#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Styled text, measured in a terminal's columns.
namespace lockstep::console {

// A style only stresses what the letters already say, so nothing is lost without colour.
enum class Style : uint8_t { kPlain, kFaint, kStrong, kGood, kWaiting, kWarning, kError };

struct Glyph {
  wchar_t letter = L' ';
  uint8_t width = 1;
  Style style = Style::kPlain;
  bool is_selected = false;
};

class Line {
 public:
  Line() = default;
  Line(std::string_view text, Style style = Style::kPlain) { Add(text, style); }

  // The only way for text to reach a screen. What the locale cannot print becomes \xNN.
  Line& Add(std::string_view text, Style style = Style::kPlain);
  Line& Add(const Line& other);
  Line& PadTo(int width);
  // Ends in ".." if it was wider.
  Line& Clip(int width);
  Line& Select();

  int width() const { return width_; }
  const std::vector<Glyph>& glyphs() const { return glyphs_; }
  // In the locale's encoding, without trailing spaces.
  std::string Plain() const;
  // Breaks at spaces where it can, and indents the lines after the first.
  std::vector<Line> Wrap(int width, int indent = 0) const;

 private:
  void Push(Glyph glyph);

  std::vector<Glyph> glyphs_;
  int width_ = 0;
};

using Lines = std::vector<Line>;

void Append(Lines& lines, const Lines& more);
// Drops what is past `count`, and marks the last line if there was any.
Lines FirstOf(Lines lines, int count, int width);
// Aligns the cells of each row, and narrows the widest columns until they fit.
Lines Table(const std::vector<Lines>& rows, int width);
int WidthOf(const Lines& lines);

}  // namespace lockstep::console

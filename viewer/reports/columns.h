#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

using Row = std::vector<std::string>;

// In characters.
size_t Width(std::string_view text);
std::string Pad(const std::string& text, size_t width);
// One printable line per row. Bit n of `right_aligned` is for column n.
std::string Columns(std::vector<Row> rows, std::string_view indent, unsigned right_aligned = 0);

}  // namespace lockstep

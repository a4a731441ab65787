// Turns bytes into the lines that were printed: without colours, and whole again where a terminal
// wrapped them. A carriage return ends a line too, but only a newline is counted.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "collector/sources/logs/unpacking.h"

namespace lockstep::logs {

using LineSink = std::function<void(std::string_view text, uint64_t number)>;

// Throws InputError, with words that follow the file's name, for a line past the limit.
void ReadLines(ByteStream& stream, const LineSink& each_line);

}  // namespace lockstep::logs

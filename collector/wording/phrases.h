#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "collector/wording/finding.h"

// Small pieces of wording that findings and their viewers share.
namespace lockstep {

// "rank 1", "ranks 0,2", "ranks 0-5,7". Past a dozen runs it ends in a count.
std::string NameRanks(const Ranks& sorted);
// What follows the word "rank": "1", or "1 of world 2".
std::string NumberOf(Rank rank);

// `one` for a single rank and `many` otherwise.
std::string_view Agree(const Ranks& ranks, std::string_view one, std::string_view many);
std::string Count(uint64_t count, std::string_view noun);
std::string NameDuration(Micros duration);
std::string NameSignal(uint32_t signal);
// "train.py:22"
std::string Where(const CodeLine& code);

}  // namespace lockstep

#pragma once

#include <vector>

#include "collector/model/attempt.h"

namespace lockstep {

inline constexpr size_t kMaxQuotes = 8;

// Leaves out one that is there already, and those past the limit.
void AddQuote(std::vector<Quote>& quotes, const Quote& quote);

// What the first few culprits said, and the first of those that wait.
std::vector<Quote> QuotesOf(const Attempt& attempt, const Ranks& culprits, const Ranks& waiting);

}  // namespace lockstep

#include "collector/diagnosis/quotes.h"

#include <algorithm>

namespace lockstep {

void AddQuote(std::vector<Quote>& quotes, const Quote& quote) {
  if (quote.line != 0 && quotes.size() < kMaxQuotes && std::ranges::count(quotes, quote) == 0)
    quotes.push_back(quote);
}

std::vector<Quote> QuotesOf(const Attempt& attempt, const Ranks& culprits, const Ranks& waiting) {
  constexpr size_t kRanksQuoted = 2;
  std::vector<Quote> quotes;
  for (const Ranks* ranks : {&culprits, &waiting}) {
    for (size_t i = 0; i < std::min(ranks->size(), kRanksQuoted); ++i) {
      const Process* process = attempt.ProcessOf((*ranks)[i]);
      if (process == nullptr || !process->testimony) continue;
      const Testimony& said = *process->testimony;
      if (said.wait) AddQuote(quotes, said.wait->quote);
      if (!said.quotes.empty()) AddQuote(quotes, said.quotes.front());
    }
  }
  return quotes;
}

}  // namespace lockstep

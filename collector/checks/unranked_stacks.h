#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/quotes.h"

namespace lockstep {

struct UnrankedStacks {
  struct Place {
    Stack stack;
    uint32_t first_pid = 0;
    uint32_t processes = 0;
  };

  std::vector<Place> places;  // The smallest first.
};

// Groups the stacks of processes whose ranks are unknown, so that it can name none.
struct UnrankedStacksCheck {
  static Diagnoses Run(const CheckInput& input) {
    if (!input.attempt.testimony) return {};
    std::map<uint64_t, UnrankedStacks::Place> by_path;
    std::vector<Quote> quotes;
    for (const Process* process : input.attempt.testimony->witnesses) {
      const ThreadStack* thread = process->MainStack();
      if (process->rank || thread == nullptr) continue;
      UnrankedStacks::Place& place = by_path[thread->stack.site->path];
      if (place.processes++ > 0) continue;
      place = {thread->stack, process->pid, 1};
      for (const Quote& quote : process->testimony->quotes) AddQuote(quotes, quote);
    }
    if (by_path.empty()) return {};
    UnrankedStacks stacks;
    for (const auto& [path, place] : by_path) stacks.places.push_back(place);
    std::ranges::stable_sort(stacks.places, {}, &UnrankedStacks::Place::processes);
    Diagnosis diagnosis(Kind::kStalled, Severity::kWarning, Grounds::kInferred, Layer::kAdvice,
                        std::move(stacks));
    diagnosis.quotes = std::move(quotes);
    return {std::move(diagnosis)};
  }
};

}  // namespace lockstep

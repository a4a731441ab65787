#pragma once

#include <map>
#include <tuple>

#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

// Names the pytest test in which each diagnosis of one attempt arose.
class TestFinder {
 public:
  struct Moment {
    uint64_t process = 0;
    Micros time_us = 0;
  };

  void NameTests(const Attempt& attempt, Diagnoses& diagnoses);

 private:
  // Kept, since the times of old calls are not. The name is looked up anew each time, since the
  // process that runs pytest reports by itself, and may be heard after the ranks.
  std::map<std::tuple<uint64_t, uint64_t, uint64_t>, Moment> moments_;
};

}  // namespace lockstep

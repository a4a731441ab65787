#pragma once

#include <prometheus/metric_family.h>

#include <map>
#include <utility>
#include <vector>

#include "collector/engine/engine.h"
#include "proto/refusals.h"

namespace lockstep {

// Turns a collector's state into metrics. No label has a value for each rank, host or key.
class Metrics {
 public:
  static constexpr size_t kMaxJobs = 32;

  void Count(const std::vector<Finding>& changes);
  std::vector<prometheus::MetricFamily> Measure(const Engine& engine, const Refusals& refusals,
                                                Micros backlog) const;

 private:
  std::map<uint32_t, Severity> counted_as_;
  std::map<std::pair<Severity, Kind>, uint64_t> totals_;
};

}  // namespace lockstep

#pragma once

#include <memory>

#include "viewer/reports/analysis.h"
#include "viewer/reports/output.h"

namespace lockstep {

// Streams calls as a Perfetto trace: a process per rank, with a track per group.
class PerfettoWriter {
 public:
  PerfettoWriter(Output& output, Redactor& redactor);
  ~PerfettoWriter();

  void Add(const SeenCall& call);
  // Adds the findings and how the ranks ended, and writes what is left.
  void Conclude(const Analysis& analysis);

 private:
  class Tracks;
  std::unique_ptr<Tracks> tracks_;
};

}  // namespace lockstep

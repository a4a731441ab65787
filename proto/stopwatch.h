#pragma once

#include <cstdint>
#include <vector>

#include "proto/folded_writer.h"

namespace lockstep {

// Splits the time of the thread that makes a process's calls into its own time and its waits, and
// adds up its samples. The collector does the same with a stream that is not folded.
class Stopwatch {
 public:
  using Definition = FoldedWriter::Definition;

  struct Sample {
    FoldedSample sum;
    Definition site;
  };
  struct Reading {
    SpentTime spent;
    Definition after_longest_gap;
    std::vector<Sample> samples;
  };

  // Whether this call's thread is the one that is timed, now or from now on.
  bool Follows(uint32_t thread);
  // An entry ends a wait, which belongs to the step before, and then a gap, which is the call's.
  // `awaits_stream`: the thread's previous call is unfinished on a stream.
  void EndWait(uint64_t entered_us, bool awaits_stream);
  void EndGap(uint64_t entered_us, const Definition& kind);
  void Finish(uint64_t time_us);
  void See(uint32_t thread, Sample sample);
  Reading Take();

 private:
  void Add(Sample sample);
  void PlaceSamples(bool beside_calls);

  bool has_begun_ = false;
  uint32_t thread_ = 0;
  uint32_t calls_by_others_ = 0;
  uint64_t entered_us_ = 0;
  uint64_t finished_us_ = 0;
  uint64_t free_us_ = 0;
  std::vector<Sample> unplaced_;
  Reading reading_;
};

}  // namespace lockstep

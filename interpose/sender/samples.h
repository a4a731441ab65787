#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "interpose/ring/events.h"
#include "interpose/ring/notes.h"
#include "interpose/sender/stacks.h"
#include "proto/stream_encoder.h"

namespace lockstep {

// Adds up the shim's samples between calls. They go out only beside a call's entry or finish, so
// they never cause a batch, and a rank that hangs adds nothing to its trace.
class Samples {
 public:
  Samples(StreamEncoder& encoder, Stacks& stacks) : encoder_(encoder), stacks_(stacks) {}

  void Define(note::SampledStack stack);
  void Add(const Sampled& sampled);
  // `beside_calls`: an earlier call is still on a stream.
  void BeforeEntry(uint64_t time_ns, bool beside_calls);
  void BeforeFinish(uint64_t time_ns);
  // With the encoder's definitions.
  void Forget() { sites_.clear(); }

 private:
  using Times = std::map<std::pair<pb::Samples::Activity, uint32_t>, uint64_t>;  // With the stack.

  void Send(Times& times);
  std::optional<StreamEncoder::SiteId> SiteOf(uint32_t stack);

  StreamEncoder& encoder_;
  Stacks& stacks_;
  std::map<uint32_t, std::vector<PythonFrame>> frames_;
  std::map<uint32_t, StreamEncoder::SiteId> sites_;
  Times recent_;   // Since the last entry or finish.
  Times carried_;  // From gaps between calls that were too short for a record of their own.
  uint64_t carried_us_ = 0;
  uint64_t last_event_ns_ = 0;
  uint32_t thread_ = 0;
  uint32_t interval_us_ = 0;
};

}  // namespace lockstep

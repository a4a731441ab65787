#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "interpose/ring/events.h"
#include "interpose/sender/stacks.h"
#include "proto/stream_encoder.h"

namespace lockstep {

pb::Channel ChannelOf(const CallFacts& facts);

// Finds what repeats from call to call, and defines it once.
class CallKinds {
 public:
  CallKinds(StreamEncoder& encoder, Stacks& stacks) : encoder_(encoder), stacks_(stacks) {}

  // Returns the call's sequence number. `tail` is what follows the event.
  uint64_t Enter(const Entered& call, std::span<const uint64_t> tail, uint64_t time_us);

  // Memory would grow without bound where shapes or keys never repeat.
  bool full() const;
  // Right after a batch is taken.
  void Forget();

 private:
  struct Kind {
    StreamEncoder::KindId id;
    uint32_t integer_labels;
  };

  Kind Define(const CallFacts& facts, std::span<const uint64_t> labels,
              std::span<const uint64_t> sizes);

  StreamEncoder& encoder_;
  Stacks& stacks_;
  std::unordered_map<std::string, Kind> kinds_;
  std::unordered_map<uint32_t, StreamEncoder::SiteId> sites_;
  size_t bytes_ = 0;
  std::string key_;
};

}  // namespace lockstep

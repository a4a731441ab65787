#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "interpose/sender/open_calls.h"
#include "proto/stream_encoder.h"

namespace lockstep {

// Where unfinished launches stand on their streams. A launch is reported only once it and its
// communicator have stood still for a while, so calls that flow cost no bytes.
class StreamProgress {
 public:
  StreamProgress(StreamEncoder& encoder, const OpenCalls& open) : encoder_(encoder), open_(open) {}

  void OnOrdered(uint64_t call, std::span<const uint64_t> earlier_calls);
  void OnReached(uint64_t call, bool started);
  void OnSettled(uint32_t group, uint64_t time_us) { last_settled_us_[group] = time_us; }

  // After each poll of the ring.
  void Report(uint64_t time_us);

 private:
  struct Launch {
    std::optional<bool> started;
    std::vector<uint64_t> after;
    bool has_news = true;
    bool reported = false;
  };

  void Send(const OpenCalls::OpenCall& open, Launch& launch, uint64_t time_us);

  StreamEncoder& encoder_;
  const OpenCalls& open_;
  std::map<uint64_t, Launch> launches_;
  std::map<uint32_t, uint64_t> last_settled_us_;  // Of the groups that moved lately.
};

}  // namespace lockstep

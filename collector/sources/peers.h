#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "collector/model/units.h"
#include "proto/listener.h"

namespace lockstep {

// The way back to each process's sender, and the commands that wait to go there.
class Peers {
 public:
  struct Peer {
    std::string route;
    bool relayed = false;
    bool wants_abort = false;
    Micros report_interval = 0;
    Micros resend_asked_at = 0;
    Micros heard_at = 0;
    std::optional<Micros> end_ordered_at;
    bool has_ended = false;
    bool is_asked_to_fold = false;
  };

  Peer& HeardFrom(uint64_t process, const Listener::Message& message, Micros now);
  // Drops those that have long been silent. One that reports again is learnt anew.
  void Prune(Micros now);
  // Null if it never reported.
  Peer* Find(uint64_t process);
  std::vector<uint64_t> ProcessesBehind(const std::string& route) const;

  // Returns the download that it was added to, or null if the process never reported.
  pb::Download* Queue(uint64_t process, pb::Command command);
  void Flush(Listener& listener);

 private:
  std::unordered_map<uint64_t, Peer> peers_;
  std::map<std::string, pb::Download> queued_;
  Micros pruned_at_ = 0;
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <map>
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
  };

  Peer& HeardFrom(uint64_t process, const Listener::Message& message);
  // Null if it never reported.
  const Peer* Find(uint64_t process) const;
  std::vector<uint64_t> ProcessesBehind(const std::string& route) const;

  // Returns the download that it was added to, or null if the process never reported.
  pb::Download* Queue(uint64_t process, pb::Command command);
  void Flush(Listener& listener);

 private:
  std::unordered_map<uint64_t, Peer> peers_;
  std::map<std::string, pb::Download> queued_;
};

}  // namespace lockstep

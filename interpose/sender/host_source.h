// The sources of evidence about a rank's host. None needs root. Each takes its first reading as the
// state in which the job found the host, and reports only what has changed since.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/lockstep.pb.h"

namespace lockstep {

using HostSymptom = pb::HostEvidence::Symptom;

struct Occasion {
  uint64_t now_ns = 0;
  bool is_quiet = false;   // The rank has made no call for a while.
  bool is_blamed = false;  // The collector has asked for its stacks, or it has died.
  bool has_ended = false;
};

struct HostReading {
  struct Sign {
    HostSymptom::Type type = HostSymptom::UNKNOWN;
    std::string text;
    std::string subject;  // Equal from reading to reading while a state lasts. Empty for an event.
    bool incidental = false;
    bool portable = false;
    std::optional<uint64_t> since_ns;  // If it is known to be older than this reading.
  };

  std::vector<Sign> signs;
  std::string unread_because;
  std::optional<uint64_t> memory_limit;
};

using HostSource = std::function<HostReading(const Occasion&)>;

// These read the kernel's own counters, and so cannot hang.
HostSource OomKillSource(pid_t rank);
HostSource ThrottlingSource(pid_t rank);
HostSource PressureSource();
// These can.
HostSource ThreadSource(pid_t rank);
HostSource DiskSource(pid_t rank);
HostSource EthernetSource(pid_t rank);
HostSource InfinibandSource();
HostSource NvmlSource(pid_t rank);

}  // namespace lockstep

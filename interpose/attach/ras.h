// NCCL's RAS thread, which tells anybody on its host how many collectives each rank has launched.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "interpose/attach/procfs.h"

namespace lockstep::attach {

struct RasAnswer {
  std::map<std::pair<pid_t, std::string>, uint64_t> launches;  // By process and communicator.
  std::string problem;  // Why there are none, if the job listens at all.
};

// Asks only on a socket that one of `ranks` itself listens on, and keeps only what is said of them.
// `variables` are those of any one.
RasAnswer AskRas(const std::vector<pid_t>& ranks, const Variables& variables);

}  // namespace lockstep::attach

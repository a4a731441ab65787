#include "proto/collector_address.h"

#include <cstdlib>

#include "proto/environment.h"

namespace lockstep {
namespace {

uint64_t Number(const char* variable) {
  return std::strtoull(Variable(variable).c_str(), nullptr, 10);
}

// Below the ports that the kernel hands out and those that PyTorch uses, and never `seed` itself.
pb::CollectorAddress CollectorAt(const std::string& host, uint64_t seed, bool is_first_node) {
  const std::string port = std::to_string(10'000 + (seed + 7400) % 10'000);
  const bool is_ipv6 = host.find(':') != std::string::npos;
  pb::CollectorAddress collector;
  collector.set_address("tcp://" + (is_ipv6 && host[0] != '[' ? "[" + host + "]" : host) + ":" +
                        port);
  // The first node may know itself by a name that means loopback there.
  if (is_first_node) collector.set_listen((is_ipv6 ? "tcp://[::]:" : "tcp://0.0.0.0:") + port);
  return collector;
}

std::optional<pb::CollectorAddress> CollectorAtMaster(const char* size, const char* rank) {
  if (Number(size) < 2 || Variable(rank).empty() || Variable("MASTER_ADDR").empty())
    return std::nullopt;
  return CollectorAt(Variable("MASTER_ADDR"), Number("MASTER_PORT"), Number(rank) == 0);
}

}  // namespace

std::optional<pb::CollectorAddress> CollectorOfTasks() {
  const std::string nodes = Variable("SLURM_STEP_NODELIST");
  if (Number("SLURM_STEP_NUM_TASKS") < 2 || nodes.empty())
    return CollectorAtMaster("WORLD_SIZE", "RANK");
  // A prime, so that neighbouring jobs and their steps get different ports.
  constexpr uint64_t kPortsPerJob = 37;
  return CollectorAt(FirstSlurmNode(nodes),
                     Number("SLURM_JOB_ID") * kPortsPerJob + Number("SLURM_STEP_ID"),
                     Number("SLURM_NODEID") == 0);
}

std::optional<pb::CollectorAddress> CollectorOfNodes() {
  return CollectorAtMaster("GROUP_WORLD_SIZE", "GROUP_RANK");
}

std::string FirstSlurmNode(std::string_view list) {
  std::string node;
  bool in_brackets = false;
  bool past_first_number = false;
  for (const char letter : list) {
    if (letter == '[' || letter == ']') {
      in_brackets = letter == '[';
      past_first_number = false;
    } else if (in_brackets && (letter == ',' || letter == '-')) {
      past_first_number = true;
    } else if (letter == ',') {
      break;
    } else if (!past_first_number) {
      node += letter;
    }
  }
  return node;
}

}  // namespace lockstep

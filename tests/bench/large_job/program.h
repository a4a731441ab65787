// A mixture-of-experts job: 8 ranks to a host, 16 pipeline stages, and many replicas of that.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/lockstep.pb.h"

namespace lockstep::large_job {

inline constexpr uint32_t kRanksPerHost = 8;
inline constexpr uint32_t kStages = 16;
inline constexpr uint32_t kRanksPerReplica = kRanksPerHost * kStages;
inline constexpr uint32_t kExperts = 64;
// So many ranks hold every expert of every stage once. A job is a multiple of this.
inline constexpr uint32_t kRanksPerExpertModel = kExperts * kStages;
inline constexpr uint32_t kCallsPerStep = 100;
inline constexpr uint32_t kGradientNorm = 95;  // The step's last call within a host.
inline constexpr uint32_t kFirstKey = 96;
inline constexpr uint32_t kLastKey = 98;

enum GroupId : uint32_t {
  kWorld,
  kTensor,
  kForward,
  kBackward,
  kContext,
  kExpert,
  kExpertTensor,
  kExpertData,
  kExpertModel,
  kData,
  kParameters,
  kModel,
  kGroups
};

constexpr uint32_t StageOf(uint32_t rank) { return rank % kRanksPerReplica / kRanksPerHost; }
constexpr uint32_t ExpertOf(uint32_t rank) {
  return rank % kRanksPerExpertModel / kRanksPerReplica * kRanksPerHost + rank % kRanksPerHost;
}
constexpr uint64_t ProcessIdOf(uint32_t rank) { return (rank + 1) * 0x9e37'79b9'7f4a'7c15; }

pb::Process DescribeProcess(uint32_t rank);
pb::Identity DescribeIdentity(uint32_t rank, uint32_t ranks);
pb::Group DescribeGroup(GroupId id, uint32_t rank, uint32_t ranks);
pb::Stack StackAt(uint32_t line);

struct Call {
  GroupId group = kWorld;
  std::string operation;
  uint32_t line = 0;
  uint64_t count = 0;
  std::string inner_loop;  // The name of its counter, if it is in one.
  int64_t iteration = 0;
  int32_t peer = 0;
  std::string key;
};

std::vector<Call> StepOf(uint32_t stage);
// Without a site. The counts of an all_to_all depend on its position.
pb::CallKind KindOf(const Call& call, uint32_t rank, uint64_t position);

}  // namespace lockstep::large_job

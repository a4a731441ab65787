#pragma once

#include <vector>

#include "viewer/console/serving/rank_states.h"

// What a console is told of one finding, one rank, or all stacks. Each has a bounded size.
namespace lockstep::console {

wire::Finding Summarise(const Finding& finding);
wire::FindingDetail DescribeFinding(const Finding& finding);
wire::RankDetail DescribeRank(const Attempt& attempt, Rank rank, Micros now);
// As last sampled, the main one first. Empty if the process has made a call since.
std::vector<wire::Thread> DescribeThreads(const Process& process);
wire::StackTree DescribeStacks(const Attempt& attempt);

}  // namespace lockstep::console

// Decides which of a job's voices are one process, and which rank that is.
#pragma once

#include "collector/sources/logs/jobs.h"

namespace lockstep::logs {

struct Census {
  explicit Census(const Job& job);

  std::map<Rank, Account> ranks;
  std::vector<Account> unranked;
  std::map<std::string, Rank> by_key;  // For the accounts that own communicators.
  JobTestimony testimony;
  bool takes_devices_for_ranks = false;
};

}  // namespace lockstep::logs

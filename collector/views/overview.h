#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "collector/model/call_observer.h"
#include "collector/model/model.h"
#include "collector/wording/finding.h"

namespace lockstep {

// What a job did, whether or not anything went wrong. Calls and bytes are summed over ranks.
struct Overview {
  struct Traffic {
    uint64_t calls = 0;
    uint64_t bytes = 0;
  };
  struct GroupUse {
    std::string job;
    uint32_t attempt = 0;
    std::string name;
    std::string backend;
    Ranks ranks;
    Traffic traffic;
    std::string label;
    std::string job_label;
  };
  struct SiteUse {
    CodeLine code;
    std::string operation;
    Traffic traffic;
  };
  struct Latecomer {
    std::string job;
    uint32_t attempt = 0;
    Rank rank = 0;
    std::string host;
    Micros kept_waiting = 0;
    std::string job_label;
  };

  std::vector<GroupUse> groups;       // Those with a call; most bytes first.
  std::vector<SiteUse> sites;         // Most bytes first.
  std::vector<Latecomer> waited_for;  // Longest first.
  bool has_several_jobs = false;
  std::string scheduled_job;  // The label of the only job, if a scheduler gave it an id.
  std::set<uint32_t> attempts_on_several_hosts;  // By serial.
};

class TrafficCounter : public CallObserver {
 public:
  // Calls at further sites are counted together, by operation, at an unknown line.
  static constexpr size_t kMaxSites = 10'000;

  void OnEnter(const Sequence& sequence, uint64_t position, const EnteredCall& entered) override;
  void OnFinish(const Process&, uint64_t, Micros) override {}

  Overview Conclude(const Model& model) const;

 private:
  Overview::SiteUse& UseOf(const CallSpec& spec);

  // Loops over buckets or keys make runs of calls from one site.
  struct {
    const Group* group = nullptr;
    uint64_t use_hash = 0;
    Overview::Traffic* of_group = nullptr;
    Overview::Traffic* of_site = nullptr;
  } last_;
  std::unordered_map<const Group*, Overview::Traffic> groups_;
  std::unordered_map<uint64_t, Overview::SiteUse> sites_;  // By whole stack and operation.
};

}  // namespace lockstep

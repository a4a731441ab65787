#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "collector/engine/engine.h"
#include "viewer/console/serving/job_view.h"

namespace lockstep::console {

// Answers consoles' queries from an engine, live or replayed. Each part of an answer is built once
// for all consoles, and the dearer it is, the longer it is kept.
class Answerer {
 public:
  // `collector` is 0 for a trace.
  Answerer(const Engine& engine, uint64_t collector) : engine_(engine), collector_(collector) {}

  // For a trace, whose report also knows of damaged files.
  void SetReport(Report report);
  void NoteChangedFindings();
  // Call after each check. Returns the processes whose stacks should be asked for now.
  std::vector<uint64_t> TakeStackRequests();

  // A serialised wire::Answer.
  std::string Answer(const wire::Query& query);
  // Also holds the details that a console could no longer ask for.
  std::string LastAnswer(wire::Query query);

 private:
  enum class Part { kOverview, kFindings, kJob, kFinding, kRank, kStackTree };
  struct Built {
    std::string bytes;
    Micros at = 0;
    Micros cost = 0;
    bool is_outdated = false;
  };
  // A running rank's stack leaves the model with its next call, so it is kept here.
  struct Sample {
    Micros wanted_at = 0;
    Micros asked_at = 0;
    std::vector<wire::Thread> threads;
  };

  const std::string& Cached(Part part, uint32_t job, uint32_t item,
                            const std::function<void(wire::Answer&)>& build);
  bool IsDue(Micros built_at, Micros kept) const;
  void Refresh();
  const Attempt* ChooseJob(const wire::Query& query) const;
  std::tuple<bool, bool, bool> Urgency(const Attempt& attempt, bool is_shown) const;
  const Finding* CauseOf(const Attempt& attempt) const;
  bool IsListed(const Attempt& attempt) const;
  wire::Job DescribeJob(const Attempt& attempt) const;
  wire::Overview ListJobs() const;
  std::vector<const Finding*> FindingsOf(const Attempt& attempt) const;
  std::string AnswerOnJob(const Attempt& attempt);
  std::string AnswerOnDetails(const Attempt& attempt, const wire::Query& query);
  void WantStacks(const Attempt& attempt, const wire::Query& query);
  Micros now() const;

  const Engine& engine_;
  const uint64_t collector_;
  Report report_;
  Micros report_cost_ = 0;
  std::optional<uint32_t> last_rank_;
  Micros busy_until_ = 0;
  std::optional<Micros> reported_at_;
  std::map<uint32_t, const Finding*> causes_;  // By attempt.
  std::map<std::tuple<Part, uint32_t, uint32_t>, Built> cache_;
  std::map<uint32_t, RateMeter> rates_;
  std::map<std::pair<uint32_t, Rank>, Sample> samples_;
  std::map<uint32_t, Micros> all_sampled_at_;
  std::vector<uint64_t> stack_requests_;
};

}  // namespace lockstep::console

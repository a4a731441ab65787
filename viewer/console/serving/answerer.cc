#include "viewer/console/serving/answerer.h"

#include <algorithm>
#include <ctime>
#include <span>

#include "collector/model/model.h"
#include "collector/wording/job_label.h"
#include "viewer/console/serving/brief.h"
#include "viewer/console/serving/details.h"

namespace lockstep::console {
namespace {

constexpr size_t kMaxJobs = 200;
constexpr size_t kMaxFindings = 100;
constexpr size_t kMaxLastDetails = 12;
constexpr int kMaxLimitations = 16;
constexpr size_t kMaxSamples = 64;
constexpr size_t kMaxCachedParts = 128;

// A part is kept for this many times what it cost, or for the second factor if findings changed.
constexpr Micros kKeptPerCost = 100;
constexpr Micros kKeptPerCostIfOutdated = 10;
constexpr Micros kLeastKept = 150 * kMillisecond;
// Only a very large job's parts are kept for longer, so that they leave time for its records.
constexpr Micros kLongestKept = 2 * kSecond;
constexpr Micros kLeastKeptPerCost = 40;
// Renewing those would hold up a user who goes from one detail to the next.
constexpr Micros kBrowsingEndsAfter = 500 * kMillisecond;
constexpr Micros kKeptLongerWhileBrowsing = 2;

constexpr Micros kSilentAfter = 25 * kSecond;
constexpr Micros kOldNewsAfter = 600 * kSecond;
constexpr Micros kSampleRankEvery = 300 * kMillisecond;
constexpr Micros kSampleRankFor = 3 * kSecond;
constexpr Micros kSampleJobEvery = 2 * kSecond;

Micros ThreadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * kSecond + time.tv_nsec / 1000;
}

Micros LongestKept(Micros cost) { return std::max(kLongestKept, cost * kLeastKeptPerCost); }

}  // namespace

Micros Answerer::now() const { return engine_.model().now; }

void Answerer::SetReport(Report report) {
  report_ = std::move(report);
  reported_at_ = now();
  causes_.clear();
  for (const Finding& finding : report_.findings) {
    if (!finding.closed_at) causes_.try_emplace(finding.attempt_serial, &finding);
  }
}

void Answerer::NoteChangedFindings() {
  reported_at_.reset();
  for (auto& [key, built] : cache_) built.is_outdated = true;
}

bool Answerer::IsDue(Micros built_at, Micros kept) const {
  return now() - built_at >= kept * (now() < busy_until_ ? kKeptLongerWhileBrowsing : 1);
}

void Answerer::Refresh() {
  if (!reported_at_ || IsDue(*reported_at_, LongestKept(report_cost_))) {
    const Micros began = ThreadTime();
    SetReport(engine_.MakeReport());
    report_cost_ = ThreadTime() - began;
    // The map of ranks can wait for the next query.
    busy_until_ = std::max(busy_until_, now() + report_cost_);
  }
  std::erase_if(cache_, [&](const auto& entry) {
    return IsDue(entry.second.at, LongestKept(entry.second.cost));
  });
  if (cache_.size() > kMaxCachedParts) cache_.clear();
  std::erase_if(
      rates_, [&](const auto& entry) { return engine_.model().attempts[entry.first].HasEnded(); });
}

// Each part is a whole Answer: protobuf merges messages that follow each other.
const std::string& Answerer::Cached(Part part, uint32_t job, uint32_t item,
                                    const std::function<void(wire::Answer&)>& build) {
  const auto [entry, is_new] = cache_.try_emplace({part, job, item});
  Built& built = entry->second;
  const Micros kept = built.is_outdated ? built.cost * kKeptPerCostIfOutdated
                                        : std::max(built.cost * kKeptPerCost, kLeastKept);
  if (!is_new && now() - built.at < kept) return built.bytes;
  const Micros began = ThreadTime();
  wire::Answer answer;
  build(answer);
  built = {answer.SerializeAsString(), now(), ThreadTime() - began};
  return built.bytes;
}

const Finding* Answerer::CauseOf(const Attempt& attempt) const {
  const auto found = causes_.find(attempt.serial);
  return found == causes_.end() ? nullptr : found->second;
}

// One that ended long ago has only its findings left.
bool Answerer::IsListed(const Attempt& attempt) const {
  return !attempt.processes.empty() || CauseOf(attempt) != nullptr;
}

std::tuple<bool, bool, bool> Answerer::Urgency(const Attempt& attempt, bool is_shown) const {
  const Finding* cause = CauseOf(attempt);
  const Severity severity = cause == nullptr ? Severity::kNote : cause->severity;
  const Micros silence = now() - attempt.active_at;
  const bool is_news = collector_ == 0 || is_shown || silence < kOldNewsAfter;
  return {severity == Severity::kError && is_news, !attempt.HasEnded() && silence < kSilentAfter,
          severity == Severity::kWarning && is_news};
}

const Attempt* Answerer::ChooseJob(const wire::Query& query) const {
  const auto& attempts = engine_.model().attempts;
  const bool names_job = query.has_job() && query.job() < attempts.size() &&
                         (collector_ == 0 || query.collector() == collector_);
  if (names_job && query.stays()) return &attempts[query.job()];
  const auto merit = [&](const Attempt& attempt) {
    const bool is_shown = names_job && attempt.serial == query.job();
    return std::pair(Urgency(attempt, is_shown), is_shown && !attempt.HasEnded());
  };
  const Attempt* best = nullptr;
  for (const Attempt& attempt : attempts) {
    if (IsListed(attempt) && (best == nullptr || merit(attempt) >= merit(*best))) best = &attempt;
  }
  return best;
}

wire::Job Answerer::DescribeJob(const Attempt& attempt) const {
  wire::Job job;
  job.set_id(attempt.serial);
  job.set_name(Brief(JobLabel(attempt), kLineBytes));
  job.set_restart(attempt.number);
  job.set_ranks(std::max<size_t>({attempt.world_size, attempt.joined_ranks.size(),
                                  attempt.joined == 0 ? attempt.by_rank.size() : 0}));
  job.set_has_ended(attempt.HasEnded());
  if (now() - attempt.active_at >= kSilentAfter) job.set_silent_us(now() - attempt.active_at);
  if (const Finding* cause = CauseOf(attempt)) *job.mutable_cause() = Summarise(*cause);
  return job;
}

wire::Overview Answerer::ListJobs() const {
  std::vector<const Attempt*> attempts;
  for (const Attempt& attempt : engine_.model().attempts) {
    if (IsListed(attempt)) attempts.push_back(&attempt);
  }
  const size_t count = std::min(attempts.size(), kMaxJobs);
  std::ranges::partial_sort(
      attempts, attempts.begin() + count, std::greater(),
      [&](const Attempt* attempt) { return std::pair(Urgency(*attempt, false), attempt->serial); });
  wire::Overview overview;
  overview.set_jobs_left_out(attempts.size() - count);
  for (const Attempt* attempt : std::span(attempts).first(count))
    *overview.add_jobs() = DescribeJob(*attempt);
  for (const std::string& limitation : report_.limitations) {
    if (overview.limitations_size() < kMaxLimitations)
      overview.add_limitations(Brief(limitation, kParagraphBytes));
  }
  return overview;
}

std::vector<const Finding*> Answerer::FindingsOf(const Attempt& attempt) const {
  std::vector<const Finding*> findings;
  for (const Finding& finding : report_.findings) {
    if (finding.attempt_serial == attempt.serial) findings.push_back(&finding);
  }
  return findings;
}

std::string Answerer::AnswerOnJob(const Attempt& attempt) {
  std::string bytes = Cached(Part::kFindings, attempt.serial, 0, [&](wire::Answer& answer) {
    const std::vector<const Finding*> findings = FindingsOf(attempt);
    const size_t count = std::min(findings.size(), kMaxFindings);
    answer.mutable_findings()->set_left_out(findings.size() - count);
    for (const Finding* finding : std::span(findings).first(count))
      *answer.mutable_findings()->add_findings() = Summarise(*finding);
    // With the findings, so that the verdict never lags behind them.
    *answer.mutable_job()->mutable_job() = DescribeJob(attempt);
  });
  return bytes + Cached(Part::kJob, attempt.serial, 0, [&](wire::Answer& answer) {
           RateMeter* rates =
               collector_ == 0 || attempt.HasEnded() ? nullptr : &rates_[attempt.serial];
           if (rates != nullptr) rates->Update(attempt, now());
           *answer.mutable_job() =
               ViewJob(attempt, RankStates(attempt, report_.findings, now()), rates, now());
           AddSlowdowns(*answer.mutable_job(), attempt, report_);
         });
}

std::string Answerer::AnswerOnDetails(const Attempt& attempt, const wire::Query& query) {
  std::string bytes;
  if (query.has_finding()) {
    bytes += Cached(Part::kFinding, 0, query.finding(), [&](wire::Answer& answer) {
      const auto found = std::ranges::find(report_.findings, query.finding(), &Finding::id);
      if (found != report_.findings.end()) *answer.add_finding_details() = DescribeFinding(*found);
    });
  }
  if (query.has_rank()) {
    bytes += Cached(Part::kRank, attempt.serial, query.rank(), [&](wire::Answer& answer) {
      wire::RankDetail& detail = *answer.mutable_rank() =
          DescribeRank(attempt, query.rank(), now());
      const auto sample = samples_.find({attempt.serial, query.rank()});
      if (sample == samples_.end() || detail.threads_size() > 0) return;
      for (const wire::Thread& thread : sample->second.threads) {
        *detail.add_threads() = thread;
        detail.mutable_threads()->rbegin()->mutable_title()->append(" (before its newest calls)");
      }
    });
  }
  if (query.stack_tree()) {
    bytes += Cached(Part::kStackTree, attempt.serial, 0, [&](wire::Answer& answer) {
      *answer.mutable_stack_tree() = DescribeStacks(attempt);
    });
  }
  return bytes;
}

void Answerer::WantStacks(const Attempt& attempt, const wire::Query& query) {
  if (query.has_rank()) {
    if (samples_.size() >= kMaxSamples) {
      samples_.erase(std::ranges::min_element(
          samples_, {}, [](const auto& entry) { return entry.second.wanted_at; }));
    }
    Sample& sample = samples_[{attempt.serial, query.rank()}];
    sample = {.wanted_at = now(), .asked_at = sample.asked_at};
    return;
  }
  Micros& sampled_at = all_sampled_at_[attempt.serial];
  if (now() - sampled_at < kSampleJobEvery) return;
  sampled_at = now();
  for (const Process* process : attempt.processes) {
    if (!process->end && !process->IsLauncher()) stack_requests_.push_back(process->id);
  }
}

std::vector<uint64_t> Answerer::TakeStackRequests() {
  for (auto& [key, sample] : samples_) {
    if (now() - sample.wanted_at > kSampleRankFor || !sample.threads.empty()) continue;
    const Process* process = engine_.model().attempts[key.first].ProcessOf(key.second);
    if (process == nullptr || process->end) continue;
    if (sample.asked_at >= sample.wanted_at) sample.threads = DescribeThreads(*process);
    // A stack that the rank's next call overtook is asked for again.
    if (sample.threads.empty() && now() - sample.asked_at >= kSampleRankEvery) {
      sample.asked_at = now();
      stack_requests_.push_back(process->id);
    }
  }
  return std::exchange(stack_requests_, {});
}

std::string Answerer::Answer(const wire::Query& query) {
  if (query.has_rank() && std::exchange(last_rank_, query.rank()) != query.rank())
    busy_until_ = now() + kBrowsingEndsAfter;
  Refresh();
  std::string bytes = Cached(Part::kOverview, 0, 0, [&](wire::Answer& answer) {
    answer.set_collector(collector_);
    *answer.mutable_overview() = ListJobs();
  });
  const Attempt* attempt = ChooseJob(query);
  if (attempt == nullptr) return bytes;
  if (query.sample_stacks() && collector_ != 0) WantStacks(*attempt, query);
  return bytes + AnswerOnJob(*attempt) + AnswerOnDetails(*attempt, query);
}

std::string Answerer::LastAnswer(wire::Query query) {
  // The clock has stopped, so nothing that is cached would expire.
  std::erase_if(cache_, [&](const auto& entry) {
    return entry.second.at < now() || entry.second.is_outdated;
  });
  query.set_stack_tree(true);
  const std::string bytes = Answer(query);
  wire::Answer rest;
  rest.set_is_last(true);
  if (const Attempt* attempt = ChooseJob(query)) {
    const std::vector<const Finding*> findings = FindingsOf(*attempt);
    for (size_t i = 0; i < std::min(findings.size(), kMaxLastDetails); ++i)
      *rest.add_finding_details() = DescribeFinding(*findings[i]);
  }
  return bytes + rest.SerializeAsString();
}

}  // namespace lockstep::console

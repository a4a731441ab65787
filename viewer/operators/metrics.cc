#include "viewer/operators/metrics.h"

#include <algorithm>
#include <array>
#include <string>

#include "collector/model/model.h"
#include "viewer/console/serving/brief.h"
#include "viewer/console/serving/job_view.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// Long enough for an alert on a job that died of its fault to fire, after which it resolves.
constexpr Micros kKeptAfterLastRecord = 600 * kSecond;
constexpr std::array kSeverities{Severity::kError, Severity::kWarning, Severity::kNote};
constexpr std::array<const char*, console::wire::RankState_ARRAYSIZE> kStateNames{
    "ended", "running", "waiting", "awaited", "unseen", "stopped", "died", "unreachable", "blamed"};

double Seconds(Micros time) { return static_cast<double>(time) / kSecond; }

std::string LabelValue(const std::string& text) {
  return console::Brief(Printable(text), console::kNameBytes);
}

class Families {
 public:
  // A name that ends in _total is a counter.
  void Add(const std::string& name, const char* help, Labels labels, double value) {
    auto family = std::ranges::find(all, name, &prometheus::MetricFamily::name);
    if (family == all.end()) {
      using Type = prometheus::MetricType;
      family =
          all.insert(family, {name, help, name.ends_with("_total") ? Type::Counter : Type::Gauge});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = value;
  }

  std::vector<prometheus::MetricFamily> all;
};

// Live jobs first, each with its recent attempts, oldest first.
std::vector<std::pair<std::string, std::vector<const Attempt*>>> RecentJobs(const Model& model) {
  std::map<std::string, std::vector<const Attempt*>> by_name;
  for (const Attempt& attempt : model.attempts) {
    if (!attempt.processes.empty() && model.now - attempt.active_at < kKeptAfterLastRecord)
      by_name[attempt.job.empty() ? "unnamed" : LabelValue(attempt.job)].push_back(&attempt);
  }
  std::vector<std::pair<std::string, std::vector<const Attempt*>>> jobs(by_name.begin(),
                                                                        by_name.end());
  std::ranges::sort(jobs, std::greater(), [](const auto& job) {
    return std::pair(!job.second.back()->HasEnded(), job.second.back()->serial);
  });
  jobs.resize(std::min(jobs.size(), Metrics::kMaxJobs));
  return jobs;
}

// Of all its recent attempts: a restart must not hide the fault that caused it from a scrape.
void AddFindings(Families& families, const std::string& job,
                 const std::vector<const Attempt*>& attempts, const Report& report) {
  std::vector<const Finding*> open;
  for (const Finding& finding : report.findings) {
    if (!finding.closed_at &&
        std::ranges::count(attempts, finding.attempt_serial, &Attempt::serial) > 0)
      open.push_back(&finding);
  }
  for (const Severity severity : kSeverities) {
    families.Add("lockstep_job_findings", "Open findings.",
                 {{"job_name", job}, {"severity", std::string(NameOf(severity))}},
                 static_cast<double>(std::ranges::count(open, severity, &Finding::severity)));
  }
  if (open.empty() || open.front()->severity == Severity::kNote) return;
  const Finding& cause = *open.front();
  families.Add(
      "lockstep_job_cause", "1 while the job has an error or a warning. The labels name its cause.",
      {{"job_name", job},
       {"severity", std::string(NameOf(cause.severity))},
       {"kind", std::string(NameOf(cause.kind))},
       {"rank", cause.culprits.empty() ? "" : std::to_string(LocalRank(cause.culprits.front()))},
       {"host", cause.hosts.empty() ? "" : LabelValue(cause.hosts.front())}},
      1);
}

void AddProgress(Families& families, const std::string& job, const Attempt& attempt,
                 const console::RankStates& states) {
  for (size_t state = 0; state < kStateNames.size(); ++state) {
    families.Add("lockstep_job_ranks", "Ranks, by what they are doing.",
                 {{"job_name", job}, {"state", kStateNames[state]}}, states.counts[state]);
  }
  Micros longest = 0;
  for (const auto& [group, wait] : states.waits) longest = std::max(longest, wait.longest);
  uint64_t calls = 0;
  calls += attempt.calls_in_released_groups;
  for (const Group& group : attempt.groups) calls += console::CallsOf(group);
  const Labels labels{{"job_name", job}};
  families.Add("lockstep_job_wait_seconds", "The longest wait that a rank is in now.", labels,
               Seconds(longest));
  families.Add("lockstep_job_calls_total", "Calls since the last restart, each counted once.",
               labels, static_cast<double>(calls));
  families.Add("lockstep_job_restarts", "Restarts before the current attempt.", labels,
               attempt.number);
}

void AddSlowdowns(Families& families, const std::string& job, const Attempt& attempt,
                  const Report& report) {
  std::array<Micros, static_cast<size_t>(SlowCause::kNetwork) + 1> lost{};
  const Slowdown* costliest = nullptr;
  for (const Slowdown& slowdown : report.slowdowns) {
    if (slowdown.attempt_serial != attempt.serial) continue;
    lost[static_cast<size_t>(slowdown.cause)] += slowdown.lost;
    if (costliest == nullptr && slowdown.goes_on) costliest = &slowdown;
  }
  for (size_t cause = 0; cause < lost.size(); ++cause) {
    families.Add("lockstep_job_lost_seconds", "What slowdowns have cost since the last restart.",
                 {{"job_name", job}, {"cause", std::string(NameOf(static_cast<SlowCause>(cause)))}},
                 Seconds(lost[cause]));
  }
  if (costliest == nullptr) return;
  families.Add("lockstep_job_slowdown_ratio",
               "The share of the run that was lost to the worst ongoing slowdown.",
               {{"job_name", job},
                {"cause", std::string(NameOf(costliest->cause))},
                {"rank", std::to_string(LocalRank(costliest->ranks.front()))},
                {"host", costliest->hosts.empty() ? "" : LabelValue(costliest->hosts.front())}},
               costliest->share);
}

void AddRefusals(Families& families, const Refusals& refusals) {
  for (const auto& [reason, count] : {std::pair("wrong_key", refusals.wrong_key),
                                      {"malformed", refusals.malformed},
                                      {"oversized", refusals.oversized},
                                      {"flooding", refusals.flooding},
                                      {"over_capacity", refusals.over_capacity}}) {
    families.Add("lockstep_refused_total", "Connections and messages that were refused.",
                 {{"reason", reason}}, static_cast<double>(count));
  }
}

}  // namespace

void Metrics::Count(const std::vector<Finding>& changes) {
  for (const Finding& finding : changes) {
    const auto [entry, is_new] = counted_as_.try_emplace(finding.id, finding.severity);
    if (finding.withdrawn) {
      counted_as_.erase(entry);
    } else if (is_new || finding.severity < entry->second) {
      entry->second = finding.severity;
      ++totals_[{finding.severity, finding.kind}];
    }
  }
}

std::vector<prometheus::MetricFamily> Metrics::Measure(const Engine& engine,
                                                       const Refusals& refusals,
                                                       Micros backlog) const {
  const Model& model = engine.model();
  const Report report = engine.MakeReport();
  Families families;
  for (const auto& [job, attempts] : RecentJobs(model)) {
    AddFindings(families, job, attempts, report);
    AddSlowdowns(families, job, *attempts.back(), report);
    AddProgress(families, job, *attempts.back(), {*attempts.back(), report.findings, model.now});
  }
  // Zeros too, or increase() would miss the first finding of each kind.
  for (const Severity severity : kSeverities) {
    for (int kind = 0; kind <= static_cast<int>(Kind::kUnawaited); ++kind) {
      const auto total = totals_.find({severity, static_cast<Kind>(kind)});
      families.Add("lockstep_findings_total", "Findings, counted again if they get more severe.",
                   {{"severity", std::string(NameOf(severity))},
                    {"kind", std::string(NameOf(static_cast<Kind>(kind)))}},
                   total == totals_.end() ? 0 : static_cast<double>(total->second));
    }
  }
  AddRefusals(families, refusals);
  families.Add("lockstep_calls_total", "Calls recorded, over all ranks of all jobs.", {},
               static_cast<double>(model.calls));
  families.Add("lockstep_processes", "Processes that have reported and not ended.", {},
               static_cast<double>(model.live_processes));
  families.Add("lockstep_backlog_seconds", "How long records have come faster than they are read.",
               {}, Seconds(backlog));
  families.Add("lockstep_last_check_timestamp_seconds", "When these values were taken.", {},
               Seconds(model.now));
  return std::move(families.all);
}

}  // namespace lockstep

#include "collector/engine/finding_log.h"

#include <algorithm>

#include "collector/diagnosis/quotes.h"
#include "collector/wording/job_label.h"
#include "collector/wording/wording.h"

namespace lockstep {
namespace {

bool IsIgnored(const Finding& finding, const Settings& settings) {
  if (finding.severity == Severity::kError) return false;
  return std::ranges::any_of(settings.ignored_sites, [&](const std::string& pattern) {
    const auto is_named = [&](const CodeLine& code) {
      return IsNamedBy(code.file, code.line, pattern);
    };
    return std::ranges::any_of(finding.sites, [&](const CitedSite& site) {
      return is_named(site.code) || std::ranges::any_of(site.callers, is_named);
    });
  });
}

std::vector<std::string> HostsOf(const Ranks& culprits, const Attempt& attempt) {
  constexpr size_t kMaxHosts = 8;
  std::vector<std::string> hosts;
  for (const Rank rank : culprits) {
    const Process* process = attempt.ProcessOf(rank);
    if (process == nullptr || process->host.empty()) continue;
    if (std::ranges::count(hosts, process->host) == 0) hosts.push_back(process->host);
    if (hosts.size() == kMaxHosts) break;
  }
  return hosts;
}

void CopyNumbers(const Finding& from, Finding& to) {
  to.id = from.id;
  to.revision = from.revision;
  to.detected_at = from.detected_at;
}

}  // namespace

void FindingLog::Update(const Attempt& attempt, const Settings& settings, Diagnoses diagnoses,
                        Micros now) {
  std::vector<Logged>& held = attempts_[attempt.serial];
  std::map<std::pair<uint64_t, uint64_t>, Finding*> previous;
  for (auto& [diagnosis, finding] : held) previous[{diagnosis.check, diagnosis.id}] = &finding;

  Redactor plain;
  std::vector<Logged> updated;
  std::vector<Finding> changed;
  for (Diagnosis& diagnosis : diagnoses) {
    if (attempt.testimony && diagnosis.quotes.empty())
      diagnosis.quotes = QuotesOf(attempt, diagnosis.culprits, diagnosis.waiting);
    Finding finding = Word(diagnosis, plain);
    if (IsIgnored(finding, settings)) continue;
    finding.job = attempt.job;
    finding.job_label = JobLabel(attempt);
    finding.attempt_serial = attempt.serial;
    finding.attempt = attempt.number;
    finding.hosts = HostsOf(finding.culprits, attempt);
    if (const auto old = previous.extract({diagnosis.check, diagnosis.id})) {
      CopyNumbers(*old.mapped(), finding);
      if (finding.severity != old.mapped()->severity) finding.detected_at = now;
      if (finding != *old.mapped()) {
        ++finding.revision;
        changed.push_back(finding);
      }
    } else {
      finding.id = next_id_++;
      finding.detected_at = now;
      changed.push_back(finding);
    }
    updated.push_back({std::move(diagnosis), std::move(finding)});
  }
  for (auto& [diagnosis, finding] : held) {
    if (!previous.contains({diagnosis.check, diagnosis.id})) continue;
    finding.withdrawn = true;
    ++finding.revision;
    changes_.push_back(std::move(finding));
  }
  changes_.insert(changes_.end(), changed.begin(), changed.end());
  held = std::move(updated);
}

std::vector<Finding> FindingLog::Findings(Redactor& redactor) const {
  std::vector<Finding> findings;
  for (const auto& [serial, held] : attempts_) {
    for (const auto& [diagnosis, plain] : held) {
      Finding& finding =
          findings.emplace_back(redactor.enabled() ? Word(diagnosis, redactor) : plain);
      if (!redactor.enabled()) continue;
      CopyNumbers(plain, finding);
      finding.job = finding.job_label = redactor.Job(plain.job);
      finding.attempt_serial = plain.attempt_serial;
      finding.attempt = plain.attempt;
      for (const std::string& host : plain.hosts) finding.hosts.push_back(redactor.Host(host));
    }
  }
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.severity, finding.closed_at.has_value());
  });
  return findings;
}

}  // namespace lockstep

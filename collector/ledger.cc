#include "collector/ledger.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>

namespace lockstep {

void Ledger::Update(uint32_t attempt_serial, uint32_t attempt_number, Claims claims, Micros now) {
  Claims& held = attempts_[attempt_serial];
  std::unordered_map<std::string_view, Finding*> previous;
  for (auto& [key, finding] : held) {
    previous[key] = &finding;
    finding.withdrawn = true;
  }
  std::vector<Finding> changed;
  for (auto& [key, finding] : claims) {
    finding.attempt = attempt_number;
    const auto found = previous.find(key);
    if (found == previous.end()) {
      finding.id = next_id_++;
      finding.detected_at = now;
    } else {
      Finding& old = *found->second;
      old.withdrawn = false;
      finding.id = old.id;
      finding.revision = old.revision;
      finding.detected_at = finding.severity == old.severity ? old.detected_at : now;
      if (finding == old) continue;
      ++finding.revision;
    }
    changed.push_back(finding);
  }
  for (auto& [key, finding] : held) {
    if (!finding.withdrawn) continue;
    ++finding.revision;
    changes_.push_back(std::move(finding));
  }
  changes_.insert(changes_.end(), changed.begin(), changed.end());
  held = std::move(claims);
}

std::vector<Finding> Ledger::Findings() const {
  std::vector<Finding> findings;
  for (const auto& [serial, claims] : attempts_) {
    for (const auto& [key, finding] : claims) findings.push_back(finding);
  }
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.severity, finding.closed_at.has_value());
  });
  return findings;
}

}  // namespace lockstep

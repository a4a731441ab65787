#include "viewer/reports/suspect_hosts.h"

#include <algorithm>
#include <cctype>
#include <map>

namespace lockstep {

std::vector<SuspectHost> SuspectHostsOf(const Report& report) {
  std::map<std::string, std::vector<std::string>> by_host;
  for (const Finding& finding : report.findings) {
    for (const SuspectHost& suspect : finding.suspect_hosts) {
      std::vector<std::string>& evidence = by_host[suspect.host];
      for (const std::string& sentence : suspect.evidence) {
        if (std::ranges::count(evidence, sentence) == 0) evidence.push_back(sentence);
      }
    }
  }
  std::vector<SuspectHost> suspects;
  suspects.reserve(by_host.size());
  for (auto& [host, evidence] : by_host) suspects.push_back({host, std::move(evidence)});
  return suspects;
}

// The list goes into commands, so a name can bring no option, range, path or second name with it.
std::string HostList(const Report& report) {
  std::string list;
  for (const SuspectHost& suspect : SuspectHostsOf(report)) {
    if (!list.empty()) list += ',';
    for (const char letter : suspect.host) {
      const bool is_first = list.empty() || list.back() == ',';
      const bool is_plain = std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
                            (!is_first && (letter == '-' || letter == '.'));
      list += is_plain ? letter : '_';
    }
  }
  return list.empty() ? "" : list + "\n";
}

}  // namespace lockstep

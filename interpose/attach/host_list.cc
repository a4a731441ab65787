#include "interpose/attach/host_list.h"

#include <fmt/core.h>

#include "interpose/attach/procfs.h"

namespace lockstep::attach {
namespace {

constexpr size_t kMaxListedHosts = 1 << 16;

// Each of `starts`, followed by each number in "01-03,07".
std::vector<std::string> WithNumbers(const std::vector<std::string>& starts,
                                     std::string_view ranges) {
  std::vector<std::string> names;
  for (const std::string& start : starts) {
    for (const std::string_view range : Split(ranges, ',')) {
      const std::string_view digits = range.substr(0, range.find('-'));
      const auto first = ParseNumber(digits);
      const auto last = ParseNumber(range.substr(range.find('-') + 1));
      if (!first || !last || names.size() + (*last - *first) >= kMaxListedHosts) return {};
      for (uint64_t number = *first; number <= *last; ++number)
        names.push_back(fmt::format("{}{:0{}}", start, number, digits.size()));
    }
  }
  return names;
}

}  // namespace

std::vector<std::string> ExpandHostList(std::string_view list) {
  std::vector<std::string> hosts;
  std::vector<std::string> names{""};
  for (size_t at = 0; at <= list.size(); ++at) {
    if (at == list.size() || list[at] == ',') {
      if (!names.front().empty()) hosts.insert(hosts.end(), names.begin(), names.end());
      names = {""};
    } else if (list[at] == '[') {
      const size_t end = list.find(']', at);
      if (end == list.npos) return {};
      names = WithNumbers(names, list.substr(at + 1, end - at - 1));
      at = end;
    } else {
      for (std::string& name : names) name += list[at];
    }
    if (names.empty() || hosts.size() > kMaxListedHosts) return {};
  }
  return hosts;
}

}  // namespace lockstep::attach

#include "proto/variables.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "proto/environment.h"
#include "proto/format.h"
#include "proto/switches.h"

namespace lockstep {
namespace {

constexpr const char* kTraceSize = "LOCKSTEP_TRACE_MB";
constexpr const char* kCollectorSize = "LOCKSTEP_COLLECTOR_MB";
constexpr const char* kAbortGrace = "LOCKSTEP_ABORT_GRACE";
constexpr const char* kOnFault = "LOCKSTEP_ON_FAULT";
constexpr const char* kFoldAbove = "LOCKSTEP_FOLD_ABOVE";
constexpr double kDefaultFoldAbove = 8192;

std::optional<double> ParseAmount(const std::string& text,
                                  const std::map<std::string, double>& units) {
  char* unit = nullptr;
  const double number = std::strtod(text.c_str(), &unit);
  const auto found = units.find(unit);
  if (unit == text.c_str() || found == units.end() || !(number >= 0)) return std::nullopt;
  return number * found->second;
}

std::optional<double> ParseCount(const std::string& text) { return ParseAmount(text, {{"", 1}}); }

}  // namespace

std::optional<uint64_t> ParseBytes(std::string_view text) {
  std::map<std::string, double> units{{"", 1e6}};
  double decimal = 1;
  double binary = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "b"] = decimal *= 1000;
    units[prefix + "i"] = units[prefix + "ib"] = binary *= 1024;
  }
  const double bytes = ParseAmount(Folded(text), units).value_or(0);
  if (bytes < 1) return std::nullopt;
  return static_cast<uint64_t>(std::min(bytes, 1e12));  // It is multiplied by the number of ranks.
}

std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text) {
  const std::optional<double> milliseconds =
      ParseAmount(text == "0" ? "0s" : Folded(text),
                  {{"ms", 1}, {"s", 1000}, {"m", 60'000}, {"min", 60'000}, {"h", 3'600'000}});
  if (!milliseconds || *milliseconds >= 1e12) return std::nullopt;
  return std::chrono::milliseconds(static_cast<int64_t>(*milliseconds));
}

uint64_t TraceBytesPerRank() {
  return ParseBytes(Variable(kTraceSize)).value_or(kDefaultTraceBytesPerRank);
}

std::optional<uint64_t> CollectorMemoryBytes() { return ParseBytes(Variable(kCollectorSize)); }

uint64_t FoldAboveRanks() {
  const double ranks = ParseCount(Folded(Variable(kFoldAbove))).value_or(kDefaultFoldAbove);
  return static_cast<uint64_t>(std::min(ranks, 1e12));
}

std::chrono::milliseconds AbortGrace() {
  return ParseDuration(Variable(kAbortGrace)).value_or(kDefaultAbortGrace);
}

bool JobAsksForAbort() { return Folded(Variable(kOnFault)) == "abort"; }

std::vector<BadVariable> BadVariables() {
  std::vector<BadVariable> bad;
  const auto check = [&bad](const char* name, auto is_valid, const std::string& fix) {
    const std::string value = Variable(name);
    if (value.empty() || is_valid(value)) return;
    // A sender prints this as it is.
    std::string shown;
    for (const char letter : value.substr(0, 40))
      shown += letter >= ' ' && letter <= '~' ? letter : '?';
    bad.push_back(
        {name, name + ("=" + shown) + " is not understood, so the default is used; " + fix});
  };
  for (const Switch& each : {kDisableSwitch, kCompletionSwitch, kLabelsSwitch, kInsecureSwitch,
                             kHostEvidenceSwitch, kSamplingSwitch})
    check(each.name, ParseSwitch, "write 1 or 0");
  for (const char* name : {kTraceSize, kCollectorSize})
    check(name, ParseBytes, "write it like 64, 500M or 4G");
  check(kFoldAbove, ParseCount, "write a number of ranks, like 8192");
  check(kAbortGrace, ParseDuration, "write it like 30s or 2m");
  check(
      kOnFault,
      [](const std::string& value) {
        return Folded(value) == "abort" || Folded(value) == "report";
      },
      "write report or abort");
  return bad;
}

}  // namespace lockstep

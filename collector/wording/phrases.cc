#include "collector/wording/phrases.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "collector/model/site.h"

namespace lockstep {

namespace {

std::string NameRuns(const Ranks& sorted) {
  constexpr size_t kMaxRuns = 12;
  std::string text = sorted.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0, runs = 0; first < sorted.size(); ++runs) {
    if (runs == kMaxRuns) return fmt::format("{} and {} more", text, sorted.size() - first);
    size_t last = first;
    while (last + 1 < sorted.size() && sorted[last + 1] == sorted[last] + 1) ++last;
    if (last - first < 2) last = first;
    text += fmt::format("{}{}", runs > 0 ? "," : "", sorted[first]);
    if (last > first) text += fmt::format("-{}", sorted[last]);
    first = last + 1;
  }
  return text;
}

}  // namespace

std::string NameRanks(const Ranks& sorted) {
  constexpr size_t kMaxWorldsNamed = 4;
  if (sorted.empty()) return "no rank";
  if (WorldOf(sorted.back()) == 0) return NameRuns(sorted);
  std::string text;
  auto rank = sorted.begin();
  for (size_t named = 0; rank != sorted.end() && named < kMaxWorldsNamed; ++named) {
    const uint32_t world = WorldOf(*rank);
    Ranks local;
    for (; rank != sorted.end() && WorldOf(*rank) == world; ++rank)
      local.push_back(LocalRank(*rank));
    text += (named > 0 ? " and " : "") + NameRuns(local);
    if (world > 0) text += fmt::format(" of world {}", world + 1);
  }
  return rank == sorted.end() ? text : fmt::format("{} and {} more", text, sorted.end() - rank);
}

std::string NumberOf(Rank rank) {
  return WorldOf(rank) == 0 ? std::to_string(rank)
                            : fmt::format("{} of world {}", LocalRank(rank), WorldOf(rank) + 1);
}

std::string_view Agree(const Ranks& ranks, std::string_view one, std::string_view many) {
  return ranks.size() == 1 ? one : many;
}

std::string Count(uint64_t count, std::string_view noun) {
  const std::string_view ending = count == 1 ? "" : noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, ending);
}

std::string NameDuration(Micros duration) {
  if (duration < kSecond) return fmt::format("{} ms", duration / kMillisecond);
  if (duration < 120 * kSecond) return fmt::format("{} s", duration / kSecond);
  return fmt::format("{} min", duration / (60 * kSecond));
}

std::string NameSignal(uint32_t signal) {
  static const std::map<uint32_t, std::string_view> kNames{
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"}};
  const auto found = kNames.find(signal);
  return found == kNames.end() ? fmt::format("signal {}", signal) : std::string(found->second);
}

std::string Where(const CodeLine& code) {
  if (code.line != 0) return fmt::format("{}:{}", BaseName(code.file), code.line);
  if (code.file.empty()) return "an unknown line";
  return code.function.empty() ? std::string(BaseName(code.file))
                               : fmt::format("{} ({})", code.function, BaseName(code.file));
}

}  // namespace lockstep

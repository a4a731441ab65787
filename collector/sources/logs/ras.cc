#include "collector/sources/logs/ras.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/failures.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

constexpr uint64_t kLinesBetweenEntries = 24;
constexpr size_t kMaxTallies = 4096;
constexpr size_t kMaxSidesOfTally = 64;

// The numbers at the end of a row of a table, or before its words. A range counts as its start.
std::vector<uint32_t> NumbersIn(std::string_view row) {
  std::vector<uint32_t> numbers;
  for (row = Trimmed(row); !row.empty() && numbers.size() < 16;) {
    const std::string_view word = row.substr(0, row.find(' '));
    if (uint32_t number = 0;
        word.find_first_not_of("0123456789-") == word.npos && Begins(word, "{}", number)) {
      numbers.push_back(number);
    }
    row = Trimmed(row.substr(word.size()));
  }
  return numbers;
}

Tally::Side* SideWith(Tally& tally, uint64_t calls, const Quote& quote) {
  const auto known = std::ranges::find(tally.sides, calls, &Tally::Side::calls);
  if (known != tally.sides.end()) return &*known;
  if (tally.sides.size() == kMaxSidesOfTally) return nullptr;
  return &tally.sides.emplace_back(Tally::Side{.calls = calls, .quote = quote});
}

}  // namespace

void RasReader::BeginAnswer() {
  if (std::exchange(has_answer_, true)) previous_ = std::move(tallies_);
  tallies_.clear();
  absentees_.clear();
  group_sizes_.clear();
}

// Ranks are the communicator's own.
std::optional<Rank> RasReader::GlobalRank(Rank rank) const {
  return size_ >= world_size_ && rank < std::min(size_, kMaxRanks) ? std::optional(rank)
                                                                   : std::nullopt;
}

bool RasReader::ReadEntry(Run& run, const Line& line) {
  const std::string_view text = line.text;
  Absentee named{.is_dead = section_ == Section::kDead, .quote = run.QuoteOf(line)};
  Rank rank = 0;
  std::string_view host;
  const bool has_rank = Match(text, "Rank {} ", rank) || Match(text, "missing rank: {}", rank);
  if (has_rank) named.rank = GlobalRank(rank);
  if (Match(text, "rocess {} on node {}", named.pid, host)) named.host = Kept(host);
  if (section_ != Section::kCounts) {
    if (!has_rank && named.pid == 0) return false;
    if (absentees_.size() < kMaxRanks) absentees_.push_back(std::move(named));
    return true;
  }
  if (tallies_.size() >= kMaxTallies) return false;
  Tally& tally = tallies_[{hash_, operation_}];
  uint64_t calls = 0;
  if (Match(text, "launched up to operation {}", calls) || Has(text, "not launched any")) {
    uint32_t members = 1;
    const std::vector<uint32_t> before = NumbersIn(text.substr(0, text.find(" rank")));
    if (!has_rank && !before.empty()) members = before.back();
    if (Tally::Side* side = SideWith(tally, calls, named.quote)) side->members = members;
  } else if (!has_rank) {
    return false;
  }
  if (named.rank && !tally.sides.empty() && tally.sides.back().ranks.size() < kMaxRanks)
    tally.sides.back().ranks.push_back(*named.rank);
  return true;
}

bool RasReader::ReadText(Run& run, const Line& line) {
  const std::string_view text = line.text;
  uint32_t group = 0, index = 0;
  std::string_view word;
  if (Has(text, "Job summary")) {
    section_ = Section::kJobSummary;
  } else if (Has(text, "Communicators...")) {
    BeginAnswer();
    section_ = Section::kGroups;
  } else if (Match(text, "#{}-{} ({})", group, index, word)) {
    hash_ = Kept(word);
    size_ = group_sizes_.contains(group) ? group_sizes_[group] : 0;
    section_ = Section::kOther;
  } else if (Has(text, "Communicator ranks have different")) {
    const bool has_counts = Match(text, "different {} operation counts", word);
    operation_ = OperationNamed(word);
    section_ = has_counts ? Section::kCounts : Section::kOther;
  } else if (Has(text, "Missing communicator data")) {
    section_ = Section::kMissing;
  } else if (Has(text, "considered dead")) {
    section_ = Section::kDead;
  } else if (text.ends_with("Warnings") || text.ends_with("Errors") || text.ends_with("TIMEOUT")) {
    if (section_ != Section::kGroups || !Has(text, "Status")) section_ = Section::kOther;
  } else if (section_ == Section::kJobSummary || section_ == Section::kGroups) {
    const std::vector<uint32_t> row = NumbersIn(text);
    if (row.size() < 3 || row.back() > kMaxRanks) return false;
    if (section_ == Section::kJobSummary) world_size_ = row.back();
    if (section_ == Section::kGroups && row.size() >= 6 && group_sizes_.size() < kMaxTallies)
      group_sizes_[row[row.size() - 6]] = row[row.size() - 2];
  } else {
    return section_ != Section::kOther && ReadEntry(run, line);
  }
  return true;
}

// NCCL prints one value on each line.
bool RasReader::ReadJson(Run& run, const Line& line) {
  std::string_view key, word;
  if (!Match(line.text, "\"{}\":", key)) return false;
  const std::string_view value = Trimmed(After(line.text, "\":"));
  uint64_t calls = 0;
  if (key == "hash" && Begins(value, "\"{}\"", word)) hash_ = Kept(word);
  if (key == "size" && Begins(value, "{}", size_) && size_ <= kMaxRanks)
    world_size_ = std::max(world_size_, size_);
  if (key == "ranks") section_ = Section::kCounts;
  if (key == "missing_ranks") section_ = Section::kMissing;
  if (key == "rank" && Begins(value, "{}", rank_) && section_ == Section::kMissing &&
      absentees_.size() < kMaxRanks) {
    absentees_.push_back({.rank = GlobalRank(rank_), .quote = run.QuoteOf(line)});
  }
  if (section_ == Section::kMissing && !absentees_.empty()) {
    Absentee& absentee = absentees_.back();
    if (key == "host" && Begins(value, "\"{}\"", word)) absentee.host = Kept(word);
    if (key == "pid") Begins(value, "{}", absentee.pid);
    if (key == "considered_dead") absentee.is_dead = value.starts_with("true");
  } else if (IsUpper(key[0]) && !OperationNamed(key).empty() && Begins(value, "{}", calls) &&
             tallies_.size() < kMaxTallies) {
    Tally& tally = tallies_[{hash_, std::string(OperationNamed(key))}];
    Tally::Side* side = SideWith(tally, calls, run.QuoteOf(line));
    if (side == nullptr || side->members == kMaxRanks) return true;
    ++side->members;
    if (GlobalRank(rank_)) side->ranks.push_back(rank_);
  }
  return true;
}

void RasReader::Read(Run& run, const Line& line) {
  if (Has(line.text, "\"nccl_version\"")) {
    BeginAnswer();
    is_json_ = true;
  } else if (!IsReading(line.number)) {
    is_json_ = false;
  }
  if (is_json_ ? ReadJson(run, line) : ReadText(run, line))
    needed_until_ = line.number + kLinesBetweenEntries;
}

void RasReader::Finish(Run& run) {
  run.has_content |= has_answer_;
  run.testimony.world_size = std::max(run.testimony.world_size, world_size_);
  // A process is listed once for the job, and once for each of its communicators.
  const auto is_ranked = [](const Absentee& each) { return each.rank.has_value(); };
  const bool has_ranks = std::ranges::any_of(absentees_, is_ranked);
  const bool any_is_dead = std::ranges::any_of(absentees_, &Absentee::is_dead);
  for (const Absentee& absentee : absentees_) {
    if (has_ranks ? !absentee.rank : absentee.pid == 0) continue;
    Account& account = has_ranks
                           ? run.AccountOr({.rank = absentee.rank})
                           : run.AccountAt(fmt::format("ras {} {}", absentee.host, absentee.pid));
    account.Absorb({.host = absentee.host,
                    .pid = absentee.pid,
                    .unanswering = absentee.quote,
                    .is_given_up_for_dead = any_is_dead});
  }
  const auto counts_of = [](const Tally& tally) {
    std::map<uint64_t, uint32_t> counts;
    for (const Tally::Side& side : tally.sides) counts[side.calls] = side.members;
    return counts;
  };
  for (auto& [key, tally] : tallies_) {
    if (tally.sides.size() < 2) continue;
    if (previous_ && previous_->contains(key)) {
      tally.stood_still = counts_of(previous_->at(key)) == counts_of(tally);
      if (!tally.stood_still) continue;  // The job is running.
    }
    tally.operation = key.second;
    std::ranges::sort(tally.sides, {}, &Tally::Side::calls);
    for (Tally::Side& side : tally.sides) {
      side.ranks = Sorted(std::move(side.ranks));
      if (side.ranks.size() != side.members) side.ranks.clear();
    }
    run.testimony.tallies.push_back(std::move(tally));
  }
}

}  // namespace lockstep::logs

#include "viewer/console/screen/rank_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "collector/wording/phrases.h"

namespace lockstep::console {
namespace {

constexpr int kLongestName = 24;
constexpr int kGap = 3;

struct Look {
  const char* letter;
  const char* name;
  Style style;
};

Look LookOf(int state) {
  constexpr std::array<Look, wire::RankState_ARRAYSIZE> kLooks{{
      {"-", "ended", Style::kFaint},
      {".", "running", Style::kGood},
      {"w", "waiting", Style::kWaiting},
      {"!", "waited for", Style::kWarning},
      {"_", "never seen", Style::kWarning},
      {"T", "stopped", Style::kWarning},
      {"d", "died", Style::kWarning},
      {"?", "unreachable", Style::kWarning},
      {"X", "blamed", Style::kError},
  }};
  return wire::RankState_IsValid(state) ? kLooks[state] : Look{"*", "other", Style::kPlain};
}

int DivideUp(int amount, int divisor) { return (amount + divisor - 1) / divisor; }

// The end of a host's name is what tells it from its neighbours, and its domain never does.
Line NameHost(std::string_view name, int width = kLongestName) {
  if (name.empty()) return {"no host", Style::kFaint};
  if (std::ssize(name) > width && name.find_first_not_of("0123456789.") != name.npos)
    name = name.substr(0, name.find('.', 1));
  if (std::ssize(name) <= width) return Line(name).Clip(width);
  return Line("..").Add(name.substr(name.size() - std::max(width - 2, 0))).Clip(width);
}

std::string NameRange(std::span<const uint32_t> ranks) {
  if (ranks.size() == 1) return NumberOf(ranks.front());
  if (WorldOf(ranks.front()) != WorldOf(ranks.back())) return Count(ranks.size(), "rank");
  const bool is_run = ranks.back() - ranks.front() + 1 == ranks.size();
  return fmt::format("{}{}{}", LocalRank(ranks.front()), is_run ? "-" : "..",
                     NumberOf(ranks.back()));
}

}  // namespace

Line CountRanks(const wire::JobView& job) {
  Line line;
  for (int state = job.counts_size(); state-- > 0;) {
    if (job.counts(state) == 0) continue;
    const Look look = LookOf(state);
    line.Add("  ").Add(look.letter, look.style);
    line.Add(fmt::format(" {} {}", job.counts(state), look.name));
  }
  return line;
}

RankMap::RankMap(const wire::JobView& job, int width, int height) : job_(job), width_(width) {
  // Ranks that were never seen have no host, and must not widen every column.
  int most = 8;
  for (const wire::JobView::Host& host : job.hosts()) {
    if (!host.name().empty()) most = std::max(most, host.ranks_size());
  }
  const size_t per_block =
      std::min<size_t>(most, std::bit_floor(static_cast<unsigned>(std::clamp(width - 44, 8, 64))));
  size_t letters = 0;
  for (int index = 0; index < job.hosts_size(); ++index) {
    const wire::JobView::Host& host = job.hosts(index);
    const size_t count = std::min(host.ranks_size(), host.states_size());
    name_width_ = std::max<int>(name_width_, host.name().empty() ? 7 : host.name().size());
    for (size_t first = 0; first < count; first += per_block) {
      const size_t size = std::min(per_block, count - first);
      Block block{index, {host.ranks().data() + first, size}, {host.states().data() + first, size}};
      block.worst = std::ranges::max(block.states);
      range_width_ = std::max<int>(range_width_, NameRange(block.ranks).size());
      letters = std::max(letters, size);
      blocks_.push_back(block);
    }
  }
  name_width_ = std::min({name_width_, kLongestName, width / 3});
  block_width_ = name_width_ + 1 + range_width_ + 1 + static_cast<int>(letters) + kGap;
  columns_ = std::max(1, (width + kGap) / block_width_);
  rows_ = std::max(1, DivideUp(static_cast<int>(blocks_.size()), columns_));
  if (rows_ <= height) return;

  strip_rows_ = height >= 3 && job.hosts_size() > 1 ? (height - 1) / 2 : 0;
  rows_ = std::max(1, height - static_cast<int>(DrawStrip(-1).size()));
  // Running and waiting count alike, or hosts would change places with every slow step.
  std::ranges::stable_sort(blocks_, std::greater(), [](const Block& block) {
    return std::max<int>(block.worst, wire::WAITING);
  });
}

std::optional<RankMap::Place> RankMap::Find(std::optional<uint32_t> rank) const {
  for (int block = 0; rank && block < std::ssize(blocks_); ++block) {
    const std::span<const uint32_t> ranks = blocks_[block].ranks;
    if (const auto found = std::ranges::find(ranks, *rank); found != ranks.end())
      return Place{block, static_cast<int>(found - ranks.begin())};
  }
  return std::nullopt;
}

Line RankMap::DrawBlock(const Block& block, std::optional<uint32_t> cursor) const {
  const std::string range = NameRange(block.ranks);
  Line line = NameHost(job_.hosts(block.host).name(), name_width_);
  line.PadTo(name_width_ + 1 + range_width_ - static_cast<int>(range.size()));
  line.Add(range + " ", Style::kFaint);
  for (size_t i = 0; i < block.ranks.size(); ++i) {
    const Look look = LookOf(block.states[i]);
    Line letter(look.letter, look.style);
    line.Add(block.ranks[i] == cursor ? letter.Select() : letter);
  }
  return line;
}

Lines RankMap::DrawStrip(int selected_host) const {
  if (strip_rows_ == 0) return {};
  const int hosts = job_.hosts_size();
  const int per_row = std::bit_floor(static_cast<unsigned>(std::max(width_ - name_width_ - 1, 1)));
  const int per_letter =
      std::bit_ceil(static_cast<unsigned>(DivideUp(hosts, per_row * strip_rows_)));
  std::vector<int> worst(DivideUp(hosts, per_letter));
  for (const Block& block : blocks_)
    worst[block.host / per_letter] = std::max(worst[block.host / per_letter], block.worst);

  Lines lines;
  for (int i = 0; i < std::ssize(worst); ++i) {
    if (i % per_row == 0)
      lines.push_back(
          NameHost(job_.hosts(i * per_letter).name(), name_width_).PadTo(name_width_ + 1));
    Line letter(LookOf(worst[i]).letter, LookOf(worst[i]).style);
    lines.back().Add(selected_host >= 0 && selected_host / per_letter == i ? letter.Select()
                                                                           : letter);
  }
  lines.emplace_back(
      fmt::format("Above: a letter is the worst rank of {}. Below: worst hosts first.",
                  per_letter == 1 ? "1 host" : fmt::format("{} hosts", per_letter)),
      Style::kFaint);
  return lines;
}

Lines RankMap::Draw(std::optional<uint32_t> cursor) const {
  const std::optional<Place> place = Find(cursor);
  Lines lines = DrawStrip(place ? blocks_[place->block].host : -1);
  const int per_page = rows_ * columns_;
  const int first = place ? place->block / per_page * per_page : 0;
  for (int i = 0; i < per_page && first + i < std::ssize(blocks_); ++i) {
    if (i % columns_ == 0) lines.emplace_back();
    lines.back().PadTo(i % columns_ * block_width_).Add(DrawBlock(blocks_[first + i], cursor));
  }
  return lines;
}

std::optional<uint32_t> RankMap::Worst() const {
  if (blocks_.empty()) return std::nullopt;
  const Block& block = *std::ranges::max_element(blocks_, {}, &Block::worst);
  return block.ranks[std::ranges::max_element(block.states) - block.states.begin()];
}

std::optional<uint32_t> RankMap::NextOdd(uint32_t rank) const {
  std::optional<uint32_t> first;
  bool is_past = false;
  for (const Block& block : blocks_) {
    for (size_t i = 0; i < block.ranks.size(); ++i) {
      if (block.states[i] > wire::WAITING) {
        if (is_past) return block.ranks[i];
        if (!first) first = block.ranks[i];
      }
      is_past |= block.ranks[i] == rank;
    }
  }
  return first;
}

uint32_t RankMap::Across(uint32_t rank, int steps) const {
  const std::optional<Place> place = Find(rank);
  if (!place) return Worst().value_or(rank);
  const std::span<const uint32_t> ranks = blocks_[place->block].ranks;
  const int index = place->index + steps;
  if (index < 0) return place->block > 0 ? blocks_[place->block - 1].ranks.back() : rank;
  if (index < std::ssize(ranks)) return ranks[index];
  return place->block + 1 < std::ssize(blocks_) ? blocks_[place->block + 1].ranks.front() : rank;
}

uint32_t RankMap::Down(uint32_t rank, int rows) const {
  const std::optional<Place> place = Find(rank);
  if (!place) return Worst().value_or(rank);
  const Block& block =
      blocks_[std::clamp<int>(place->block + rows * columns_, 0, std::ssize(blocks_) - 1)];
  return block.ranks[std::min<size_t>(place->index, block.ranks.size() - 1)];
}

}  // namespace lockstep::console

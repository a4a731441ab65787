#include "collector/model/channel.h"

#include "collector/model/group.h"

namespace lockstep {

std::optional<Unchecked> Channel::WhyUnchecked() const {
  if (stopped) return stopped;
  if (const std::optional<Unchecked> reason = group->WhyUnchecked()) return reason;
  if (type != Type::kPair) return std::nullopt;
  if (!group->backend->matches_messages) return Unchecked::kUnknownBackend;
  if (sequences[kReceiver].member->receives_from_anyone) return Unchecked::kAnySource;
  return std::nullopt;
}

std::optional<std::pair<Rank, Rank>> FindUnequalCounts(const Sequence& a, const Sequence& b,
                                                       uint64_t position) {
  const Call* first = a.At(position);
  const Call* second = b.At(position);
  if (first == nullptr || second == nullptr) return std::nullopt;
  const auto disagree = [](const Call& sent, Rank from, const Call& received, Rank to) {
    const std::optional<uint64_t> count = sent.spec->SentTo(to);
    const std::optional<uint64_t> expected = received.spec->ExpectedFrom(from);
    return count && expected && count != expected;
  };
  const Rank one = a.member->rank;
  const Rank other = b.member->rank;
  if (disagree(*first, one, *second, other)) return {{one, other}};
  if (disagree(*second, other, *first, one)) return {{other, one}};
  return std::nullopt;
}

}  // namespace lockstep

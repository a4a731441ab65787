#include "viewer/reports/show.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <tuple>

#include "collector/wording/names.h"
#include "proto/format.h"
#include "proto/switches.h"
#include "viewer/reports/analysis.h"
#include "viewer/reports/call_lines.h"
#include "viewer/reports/output.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

// So many calls are sorted and written at a time.
constexpr size_t kCallsPerPage = 100'000;
constexpr size_t kLinesPerWrite = 1000;
constexpr size_t kMaxGroupsNamed = 12;

class NumberFilter {
 public:
  NumberFilter(std::string_view flag, const std::vector<std::string>& words, uint64_t least) {
    for (const std::string_view word : words) {
      const size_t dash = word.find('-');
      const std::optional<uint64_t> first = Parse(word.substr(0, dash));
      const std::optional<uint64_t> last = dash == word.npos         ? first
                                           : dash + 1 == word.size() ? UINT64_MAX
                                                                     : Parse(word.substr(dash + 1));
      if (!first || !last || *first < least || *last < *first) {
        throw InputError(fmt::format(
            "{}: '{}' is not a number or a rising range from {} on; write it like 3, 4-7 or 100-",
            flag, word, least));
      }
      ranges_.emplace_back(*first, *last);
    }
  }

  bool Admits(uint64_t number) const {
    return ranges_.empty() || std::ranges::any_of(ranges_, [&](const auto& range) {
             return range.first <= number && number <= range.second;
           });
  }

 private:
  static std::optional<uint64_t> Parse(std::string_view digits) {
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
  }

  std::vector<std::pair<uint64_t, uint64_t>> ranges_;
};

class Listing {
 public:
  Listing(const ShowOptions& options, Redactor& redactor)
      : ranks_("--rank", options.ranks, 0),
        positions_("--position", options.positions, 1),
        groups_(options.groups),
        as_json_(options.format.empty()
                     ? Folded(options.output.value_or("").extension().string()).starts_with(".json")
                     : options.format != "text"),
        output_(options.output, options.paths),
        redactor_(redactor) {}

  void Add(const SeenCall& call) {
    if (!ranks_.Admits(LocalRank(call.rank())) || !positions_.Admits(call.position + 1) ||
        !IsWanted(call.group())) {
      return;
    }
    has_matched_ = true;
    page_.push_back(call);
    if (page_.size() == kCallsPerPage) WritePage();
  }

  void WritePage() {
    std::ranges::sort(page_, {}, [](const SeenCall& call) {
      return std::tuple(call.process().attempt->serial, call.rank(), call.process().id,
                        call.call_id);
    });
    std::string text = as_json_ ? "" : CallTable(page_, redactor_);
    for (size_t i = 0; as_json_ && i < page_.size(); ++i) {
      text += CallJsonLine(page_[i], redactor_);
      if ((i + 1) % kLinesPerWrite == 0) output_.Write(std::exchange(text, {}));
    }
    output_.Write(text);
    page_.clear();
  }

  bool has_matched() const { return has_matched_; }

 private:
  bool IsWanted(const Group& group) const {
    return groups_.empty() || std::ranges::count(groups_, group.name) > 0 ||
           std::ranges::count(groups_, ShortName(GroupRef(group))) > 0 ||
           std::ranges::count(groups_, LabelOf(GroupRef(group))) > 0;
  }

  const NumberFilter ranks_;
  const NumberFilter positions_;
  const std::vector<std::string> groups_;
  const bool as_json_;
  Output output_;
  Redactor& redactor_;
  std::vector<SeenCall> page_;
  bool has_matched_ = false;
};

std::string WhyNoneMatched(const Analysis& analysis) {
  if (analysis.overview.groups.empty())
    return "the trace has no call. " + WhyNothingWasSeen(analysis.report);
  Ranks ranks;
  std::vector<std::string> names;
  for (const Overview::GroupUse& group : analysis.overview.groups) {
    ranks.insert(ranks.end(), group.ranks.begin(), group.ranks.end());
    if (names.size() <= kMaxGroupsNamed && std::ranges::count(names, group.label) == 0)
      names.push_back(names.size() == kMaxGroupsNamed ? "..." : group.label);
  }
  return fmt::format("no call matches; the trace has {} by {} in these groups: {}",
                     Count(analysis.report.collectives, "call"),
                     NameRanks(Sorted(std::move(ranks))), fmt::join(names, ", "));
}

}  // namespace

int Show(const ShowOptions& options) {
  Redactor redactor(options.redact);
  Listing listing(options, redactor);
  const Analysis analysis =
      ReadTraces(options.paths, {}, redactor, [&](const SeenCall& call) { listing.Add(call); });
  listing.WritePage();

  std::vector<std::string> notes = analysis.report.limitations;
  if (!listing.has_matched()) notes.push_back(WhyNoneMatched(analysis));
  for (const std::string& note : notes) fmt::print(stderr, "lockstep: note: {}\n", Printable(note));
  return 0;
}

}  // namespace lockstep

#include "collector/guard/explanation.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/wording/phrases.h"

namespace lockstep {
namespace {

constexpr size_t kMaxSidesShown = 4;
constexpr size_t kMaxExplanationBytes = 4000;

std::string SubjectOf(const Objection& objection) {
  if (objection.reason == guard::Reason::kKey) return "key";
  if (objection.reason == guard::Reason::kLine) return "line";
  switch (objection.difference) {
    case Difference::kDtype:
      return "dtype";
    case Difference::kCount:
      return "size";
    case Difference::kReduction:
      return "reduction";
    case Difference::kRoot:
      return "root";
    default:
      return "operation";
  }
}

// "all_reduce (sum) of float32[16] with name='box' at train.py:20"
std::string NameStated(const guard::Statement& call, const Objection& objection) {
  std::string name = call.shown_as.empty() ? call.operation : call.shown_as;
  if (name != "barrier") {
    if (!call.reduction.empty()) name += " (" + call.reduction + ")";
    if (!call.dtype.empty()) name += " of " + call.dtype;
    if (call.count) name += fmt::format("[{}]", *call.count);
    if (call.root) name += fmt::format(" rooted at member {}", *call.root);
  }
  const guard::Key* key = KeyFrom(call, objection.key_source);
  if (key == nullptr && !call.keys.empty() && !call.keys.front().is_context) key = call.keys.data();
  if (key != nullptr) name += fmt::format(" with {}='{}'", key->name, key->text);
  return call.where.empty() ? name : name + " at " + call.where;
}

// The smallest first, since it is the likeliest to be at fault.
std::string NameSides(std::span<const StatedCall> calls, const Objection& objection) {
  std::map<std::pair<std::string, std::vector<uint64_t>>, Ranks> by_call;
  const bool by_line = objection.reason == guard::Reason::kLine;
  for (const StatedCall& call : calls) {
    by_call[{NameStated(call.statement, objection),
             by_line ? call.statement.lines : std::vector<uint64_t>()}]
        .push_back(call.global_rank);
  }
  std::vector<std::pair<Ranks, std::string>> sides;
  sides.reserve(by_call.size());
  for (auto& [call, ranks] : by_call) sides.emplace_back(Sorted(std::move(ranks)), call.first);
  std::ranges::sort(
      sides, {}, [](const auto& side) { return std::pair(side.first.size(), side.first.front()); });
  std::string text;
  for (size_t i = 0; i < std::min(sides.size(), kMaxSidesShown); ++i) {
    const bool differs_in_caller = by_line && i > 0 && sides[i].second == sides[i - 1].second;
    text += fmt::format("{}{} called {}{}", i > 0 ? "; " : "", NameRanks(sides[i].first),
                        sides[i].second, differs_in_caller ? " from another caller" : "");
  }
  return sides.size() > kMaxSidesShown ? text + "; and other ranks made yet other calls" : text;
}

std::string AsOneLine(std::string_view text) {
  size_t size = std::min(text.size(), kMaxExplanationBytes);
  while (size > 0 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  std::string line;
  for (size_t i = 0; i < size; ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool is_wide_control = byte == 0xc2 && i + 1 < size && (text[i + 1] & 0xe0) == 0x80;
    if (byte == 0x1f) {  // Between packed keys.
      line += "', '";
    } else {
      line += byte < ' ' || byte == 0x7f || is_wide_control ? '?' : text[i];
    }
    i += is_wide_control ? 1 : 0;
  }
  return line;
}

}  // namespace

std::string ExplainStop(const std::string& group, std::span<const StatedCall> calls,
                        const Objection& objection, bool breaks_group) {
  const std::string& step = calls.front().statement.step;
  const bool shares_step = std::ranges::all_of(
      calls, [&](const StatedCall& call) { return call.statement.step == step; });
  std::string text = fmt::format(
      "lockstep guard: a collective was stopped{}, because the ranks of {} disagree on its {}: ",
      shares_step && !step.empty() ? " at " + step : "",
      group.empty() ? "its group" : "group " + group, SubjectOf(objection));
  if (const auto& shares = objection.shares) {
    text += fmt::format("rank {} sends {} to rank {}, which expects {}; ", shares->sender,
                        Count(shares->sent, "element"), shares->receiver, shares->expected);
  }
  text += NameSides(calls, objection) + ".";
  if (breaks_group) text += " The group cannot be used again.";
  return AsOneLine(text);
}

}  // namespace lockstep

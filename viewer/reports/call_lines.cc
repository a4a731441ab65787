#include "viewer/reports/call_lines.h"

#include <fmt/format.h>

#include <ctime>

#include "collector/wording/job_label.h"
#include "collector/wording/names.h"
#include "viewer/reports/json_report.h"
#include "viewer/reports/overview_text.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

std::string ExactSeconds(Micros time) {
  return fmt::format("{}.{:06}", time / kSecond, time % kSecond);
}

std::string TimeOfDay(Micros unix_us) {
  const std::time_t seconds = unix_us / kSecond;
  std::tm local{};
  localtime_r(&seconds, &local);
  return fmt::format("{:02}:{:02}:{:02}.{:06}", local.tm_hour, local.tm_min, local.tm_sec,
                     unix_us % kSecond);
}

template <typename Number>
std::string NumberOrNull(const std::optional<Number>& number) {
  return number ? std::to_string(*number) : "null";
}

std::string StringOrNull(const std::string& text) {
  return text.empty() ? "null" : JsonString(text);
}

std::optional<Rank> GlobalRoot(const SeenCall& call) {
  const std::optional<Rank> root = call.facts->signature.root;
  if (!root || *root >= call.group().members.size()) return root;
  return LocalRank(call.group().members[*root].global);
}

std::string NameOutcome(const SeenCall& call) {
  const std::string time = NameTime(call.ended_us - call.entered_us);
  switch (call.state) {
    case SeenCall::State::kFinished:
      return time;
    case SeenCall::State::kPending:
    case SeenCall::State::kFailed:
      return fmt::format("{} {}", NameOf(call.state), time);
    default:
      return std::string(NameOf(call.state));
  }
}

std::string_view NameChannel(const Channel& channel) {
  if (channel.type == Channel::Type::kPair) return "pair";
  return channel.type == Channel::Type::kControl ? "control" : "collective";
}

std::string LabelsJson(const SeenCall& call) {
  std::string text;
  for (const auto& [name, value] : call.Labels()) {
    const std::string* key = std::get_if<std::string>(&value);
    text += (text.empty() ? "" : ",") + JsonString(name) + ":" +
            (key != nullptr ? JsonString(*key) : std::to_string(std::get<int64_t>(value)));
  }
  return "{" + text + "}";
}

std::string CallersJson(const CallFacts& facts) {
  std::string text;
  for (const CodeLine& caller : facts.callers) {
    text += fmt::format(R"({}{{"file":{},"line":{},"function":{}}})", text.empty() ? "" : ",",
                        JsonString(caller.file), caller.line, JsonString(caller.function));
  }
  return "[" + text + "]";
}

}  // namespace

std::string NameOperands(const SeenCall& call) {
  const CallFacts& facts = *call.facts;
  std::string text = facts.operation;
  if (!facts.tensor.empty()) text += " " + facts.tensor;
  if (!facts.signature.reduction.empty() && facts.signature.reduction != "sum")
    text += " " + facts.signature.reduction;
  if (const std::optional<Rank> root = GlobalRoot(call)) text += fmt::format(" root {}", *root);
  if (call.sequence->channel->type != Channel::Type::kPair) return text;
  const bool sends = call.sequence == &call.sequence->channel->sequences[Channel::kSender];
  return text + (sends ? " to " : " from ") + (call.peer() ? NameRanks({*call.peer()}) : "anyone");
}

std::string NameLabels(const SeenCall& call) {
  std::string text;
  for (const auto& [name, value] : call.Labels()) {
    const std::string* key = std::get_if<std::string>(&value);
    text += (text.empty() ? "" : " ") + name + "=" +
            (key != nullptr ? "'" + *key + "'" : std::to_string(std::get<int64_t>(value)));
  }
  return text;
}

std::string CallTable(const std::vector<SeenCall>& calls, Redactor& redactor) {
  constexpr unsigned kNumberColumns = 0b10101;
  std::string text;
  for (auto call = calls.begin(); call != calls.end();) {
    const Attempt& attempt = *call->process().attempt;
    std::vector<Row> rows{
        {"rank", "group", "position", "entered", "took", "call", "site", "labels"}};
    for (; call != calls.end() && call->process().attempt == &attempt; ++call) {
      rows.push_back({NumberOf(call->rank()), LabelOf(GroupRef(call->group())),
                      std::to_string(call->position + 1),
                      TimeOfDay(call->process().started_unix_us + call->entered_us),
                      NameOutcome(*call), NameOperands(*call), Where(call->facts->code),
                      NameLabels(*call)});
    }
    const bool is_one_of_several =
        attempt.number > 0 || calls.front().process().attempt != calls.back().process().attempt;
    if (is_one_of_several) {
      const std::string job = JobLabel(attempt, redactor);
      text += fmt::format("{}job {}, attempt {}\n", text.empty() ? "" : "\n",
                          job.empty() ? "-" : Printable(job), attempt.number);
    }
    text += Columns(std::move(rows), "", kNumberColumns);
  }
  return text;
}

// Written without a JSON value in between, since there may be many millions.
std::string CallJsonLine(const SeenCall& call, Redactor& redactor) {
  const CallFacts& facts = *call.facts;
  const Process& process = call.process();
  const bool has_duration =
      call.state != SeenCall::State::kUnknown && call.state != SeenCall::State::kCaptured;
  std::string line = "{";
  const auto add = [&](std::string_view name, std::string_view value) {
    line.append("\"").append(name).append("\":").append(value).append(",");
  };
  add("job", StringOrNull(redactor.Job(process.attempt->job)));
  add("attempt", std::to_string(process.attempt->number));
  add("rank", std::to_string(LocalRank(call.rank())));
  add("world", std::to_string(WorldOf(call.rank()) + 1));
  add("host", StringOrNull(redactor.Host(process.host)));
  add("sequence", std::to_string(call.call_id));
  add("group", JsonString(ShortName(GroupRef(call.group()))));
  add("group_label", JsonString(LabelOf(GroupRef(call.group()))));
  add("group_id", std::to_string(call.group().serial));
  add("channel", JsonString(NameChannel(*call.sequence->channel)));
  add("position", std::to_string(call.position + 1));
  add("operation", JsonString(facts.operation));
  add("dtype", StringOrNull(facts.signature.dtype));
  add("count", NumberOrNull(facts.signature.count));
  add("shape", facts.shape ? fmt::format("[{}]", fmt::join(*facts.shape, ",")) : "null");
  add("bytes", std::to_string(facts.bytes));
  add("reduction", StringOrNull(facts.signature.reduction));
  add("root", NumberOrNull(GlobalRoot(call)));
  add("peer", call.peer() ? std::to_string(LocalRank(*call.peer())) : "null");
  add("in_backward", facts.in_backward ? "true" : "false");
  add("state", JsonString(NameOf(call.state)));
  add("entered_at", ExactSeconds(process.started_unix_us + call.entered_us));
  add("seconds", has_duration ? ExactSeconds(call.ended_us - call.entered_us) : "null");
  add("file", StringOrNull(facts.code.file));
  add("line", facts.code.line == 0 ? "null" : std::to_string(facts.code.line));
  add("function", StringOrNull(facts.code.function));
  add("labels", LabelsJson(call));
  add("callers", CallersJson(facts));
  line.back() = '}';
  return line + "\n";
}

}  // namespace lockstep

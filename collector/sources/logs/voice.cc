#include "collector/sources/logs/voice.h"

#include <algorithm>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/cues.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

constexpr std::string_view kOtherHeads[] = {"WARNING:torch",
                                            "ERROR:torch",
                                            "Traceback (most",
                                            "terminate called",
                                            "torch.distributed.elastic",
                                            "[INFO] [launch.py",
                                            "[ERROR] [launch.py",
                                            "  File \""};

struct Tag {
  std::string_view role;
  Rank number = 0;
  size_t length = 0;
};

// "[rank3]:"
std::optional<Tag> TagAt(std::string_view text) {
  if (!text.starts_with('[')) return std::nullopt;
  size_t end = 1;
  while (end < text.size() && (IsLetter(text[end]) || text[end] == '_')) ++end;
  Tag tag{text.substr(1, end - 1)};
  if (tag.role.size() < 2 || !Begins(text.substr(end), "{}]:", tag.number) ||
      tag.number >= kMaxRanks)
    return std::nullopt;
  tag.length = text.find(':') + 1;
  return tag;
}

Stamp MakeStamp(int month, int day, int hour, int minute, int second) {
  constexpr int kDaysBefore[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
  if (month < 1 || month > 12) return std::nullopt;
  return ((kDaysBefore[month - 1] + day - 1) * int64_t{24} + hour) * 3600 + minute * 60 + second;
}

// "W0804 15:30:41", or "E626 …" for 26 June.
Stamp GlogStampAt(std::string_view text) {
  uint16_t date = 0;
  uint8_t hour = 0, minute = 0, second = 0;
  if (text.size() < 2 || !IsDigit(text[1]) || !Has("IWEF", text.substr(0, 1)) ||
      !Begins(text.substr(1), "{} {}:{}:{}", date, hour, minute, second)) {
    return std::nullopt;
  }
  return MakeStamp(date / 100, date % 100, hour, minute, second);
}

// "2024-11-20T17:50:11", or with a space.
Stamp FindDate(std::string_view text) {
  for (size_t at = text.find("20"); at != text.npos; at = text.find("20", at + 1)) {
    uint8_t year = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0;
    if (Begins(text.substr(at), "20{}-{}-{}", year, month, day) && at + 11 < text.size() &&
        Begins(text.substr(at + 11), "{}:{}:{}", hour, minute, second)) {
      return MakeStamp(month, day, hour, minute, second);
    }
  }
  return std::nullopt;
}

// Of c10's logger, glog or the launcher's old one.
bool IsLoggerHead(std::string_view text) {
  if (!text.starts_with('[')) return GlogStampAt(text).has_value();
  return GlogStampAt(text.substr(1)) || text.starts_with("[E ") || text.starts_with("[W ") ||
         text.starts_with("[F ");
}

// A traceback's lines may follow a logger's head, or be quoted in a message.
bool BeginsOwnLine(std::string_view text) {
  return TagAt(text) || IsLoggerHead(text) || Has(text.substr(0, 13), ":torch");
}

// Where prefixes end, or npos if nothing shows that.
size_t FindRecord(std::string_view line, size_t from) {
  for (size_t at = from; at < line.size(); ++at) {
    const char first = line[at];
    if (first != '[' && first != 'W' && first != 'E' && first != 'T' && first != 't' &&
        first != ' ')
      continue;
    if (first == ' ' && (at + 2 >= line.size() || line[at + 2] != 'F')) continue;
    if (BeginsRecord(line.substr(at))) return at;
  }
  return line.npos;
}

// The first word that is no time. A progress bar is no prefix.
std::string_view LabelIn(std::string_view prefix) {
  if (Has(prefix, "%|")) return "";
  for (prefix = Trimmed(prefix); !prefix.empty();) {
    const std::string_view word = prefix.substr(0, prefix.find(' '));
    const bool is_time = std::ranges::count(word, ':') >= 2 && std::ranges::any_of(word, IsDigit);
    const bool is_address = std::ranges::count(word, '.') == 3;
    if (!is_time && (is_address || std::ranges::any_of(word, IsLetter))) return word;
    prefix = Trimmed(prefix.substr(word.size()));
  }
  return "";
}

void ReadTags(std::string_view line, size_t at, bool has_tee, Voice& voice) {
  const std::optional<Tag> outer = TagAt(line.substr(at));
  if (!outer) return;
  voice.body = at + outer->length;
  const size_t next = voice.body + (line.substr(voice.body).starts_with(" [") ? 1 : 0);
  if (const std::optional<Tag> inner = TagAt(line.substr(next)); inner && inner->role == "rank") {
    voice.body = next + inner->length;
    voice.local = outer->number;
    voice.rank = inner->number;
    return;
  }
  // PyTorch puts its own before a logger's head, or a space and a line of a traceback.
  const std::string_view rest = line.substr(voice.body);
  const bool is_global =
      outer->role == "rank" && !has_tee && (rest.starts_with(' ') || IsLoggerHead(rest));
  (is_global ? voice.rank : voice.local) = outer->number;
}

}  // namespace

bool BeginsRecord(std::string_view text) {
  return TagAt(text) || IsLoggerHead(text) ||
         std::ranges::any_of(kOtherHeads, [&](auto head) { return text.starts_with(head); });
}

size_t FindGluedRecord(std::string_view line) {
  size_t at = FindRecord(line, 0);
  if (at == line.npos) return at;
  if (BeginsOwnLine(line.substr(at)) && FindCues(line.substr(0, at)) != 0) return at;
  while (const std::optional<Tag> tag = TagAt(line.substr(at))) {
    at += tag->length;
    if (line.substr(at).starts_with(" [")) ++at;
  }

  for (at = FindRecord(line, at + 2); at != line.npos; at = FindRecord(line, at + 2)) {
    if (BeginsOwnLine(line.substr(at))) return at;
  }
  return line.npos;
}

Voice ParseVoice(std::string_view line, bool has_tee) {
  Voice voice;
  const size_t record = FindRecord(line, 0);
  if (record != line.npos) ReadTags(line, record, has_tee, voice);

  Rank task = 0;
  uint32_t job = 0;
  const std::string_view prefix = line.substr(0, std::min(record, line.find("  ")));
  if ((Begins(line, " {}:", task) && After(line, ":").substr(0, 1).find_first_not_of(' ') != 0) ||
      Begins(line, "[{},{}]<std", job, task)) {
    if (task < kMaxRanks) voice.task = task;
  }
  if (line.starts_with('(') || Has(prefix, " pid=")) Match(prefix, "pid={}", voice.pid);
  if (std::string_view address; voice.pid != 0) {
    if (Match(prefix, "ip={})", address)) voice.label = Kept(address);
    Match(line, "[repeated {}x across", voice.repeats);
  } else if (voice.task) {
    voice.label = std::to_string(task);
  } else if (prefix.size() < line.size()) {
    voice.label = Kept(LabelIn(prefix));
  }

  if (record != line.npos) {
    const std::string_view head = line.substr(std::max(record, voice.body));
    voice.stamp = GlogStampAt(head.substr(head.starts_with('[') ? 1 : 0));
  }
  if (!voice.stamp) voice.stamp = FindDate(line.substr(0, 80));
  return voice;
}

}  // namespace lockstep::logs

#include "collector/wording/redactor.h"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

std::string StandIn(std::map<std::string, std::string>& known, const std::string& secret,
                    std::string_view noun) {
  if (secret.empty()) return secret;
  const auto [entry, added] = known.try_emplace(secret);
  if (added) entry->second = fmt::format("<{} {}>", noun, known.size());
  return entry->second;
}

// For a label that is a list, which may be long.
std::string WithCommas(std::string text) {
  constexpr size_t kLongest = 200;
  for (size_t at = 0; (at = text.find('\x1f', at)) != text.npos;) {
    if (at > kLongest) return text.substr(0, at) + ", ...";
    text.replace(at, 1, ", ");
  }
  return text;
}

bool IsInWord(const std::string& text, size_t at) {
  if (at >= text.size()) return false;
  const auto byte = static_cast<unsigned char>(text[at]);
  return std::isalnum(byte) != 0 || byte == '_' || byte >= 0x80;
}

// Replaces each name that is not part of a longer word. Of two that begin alike the longer counts.
std::string ReplaceNames(const std::string& text, const std::map<std::string, std::string>& names) {
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    for (size_t at = text.find(name->first); at != text.npos; at = text.find(name->first, at + 1)) {
      const size_t end = at + name->first.size();
      if (IsInWord(text, at - 1) || IsInWord(text, end)) continue;
      return ReplaceNames(text.substr(0, at), names) + name->second +
             ReplaceNames(text.substr(end), names);
    }
  }
  return text;
}

// A path may hold spaces, so all from the first word with a slash to the last goes.
std::string WithoutPaths(const std::string& text) {
  const size_t first = text.find('/');
  if (first == text.npos) return text;
  const size_t end = std::min(text.find(' ', text.rfind('/')), text.size());
  return text.substr(0, text.rfind(' ', first) + 1) + "<path>" + text.substr(end);
}

}  // namespace

std::string Redactor::Key(const Secret& key) {
  const std::string quoted = "'" + WithCommas(key.Reveal()) + "'";
  return enabled_ ? StandIn(keys_, quoted, "key") : quoted;
}

std::string Redactor::Counter(const Secret& name, int64_t value) {
  const std::string text = fmt::format("{}={}", name.Reveal(), value);
  return enabled_ ? StandIn(counters_, text, "counter") : text;
}

std::string Redactor::Value(const TestedValue& value) {
  const std::string& name = value.name.Reveal();
  const std::string text =
      (value.is_length ? "len(" + name + ")" : name) + " = " + value.value.Reveal();
  return enabled_ ? StandIn(values_, text, "value") : text;
}

std::string Redactor::Variable(const Secret& name) const {
  return enabled_ ? "a key" : name.Reveal();
}

std::string Redactor::Headline(const Secret& secret) const {
  constexpr size_t kLongest = 240;
  constexpr size_t kShortestSentence = 30;
  if (enabled_) return "";
  const std::string& message = secret.Reveal();
  size_t length = std::min({message.size(), message.find('\n'), kLongest});
  if (length < kLongest) return message.substr(0, length);
  if (const size_t sentence = message.find(". ", kShortestSentence); sentence < length)
    return message.substr(0, sentence);
  while (length > 0 && (message[length] & 0xc0) == 0x80) --length;
  return message.substr(0, length) + "...";
}

CitedSite::Labels Redactor::Labels(const std::vector<Label>& labels) const {
  CitedSite::Labels shown;
  if (enabled_) return shown;
  for (const Label& label : labels) {
    const std::string& name = label.name.Reveal();
    if (std::ranges::any_of(shown, [&](const auto& inner) { return inner.first == name; }))
      continue;
    if (label.text) {
      shown.emplace_back(name, WithCommas(label.text->Reveal()));
    } else {
      shown.emplace_back(name, label.number);
    }
  }
  return shown;
}

std::string Redactor::Host(const std::string& host) {
  return enabled_ ? StandIn(hosts_, host, "host") : host;
}

std::string Redactor::Job(const std::string& job) {
  return enabled_ ? StandIn(jobs_, job, "job") : job;
}

std::string Redactor::Test(const Secret& test) {
  return enabled_ ? StandIn(tests_, test.Reveal(), "test") : test.Reveal();
}

LogLine Redactor::Line(const Quote& quote) {
  if (enabled_) return {StandIn(logs_, quote.file.Reveal(), "log"), quote.line, ""};
  return {quote.file.Reveal(), quote.line, quote.text.Reveal()};
}

void Redactor::Apply(CodeLine& code) const {
  if (!enabled_) return;
  code.file = std::string(BaseName(code.file));
  code.source.clear();
}

std::string Redactor::Remark(const std::string& remark,
                             const std::vector<std::filesystem::path>& paths) const {
  if (!enabled_) return remark;
  // With a slash, a path that was given as a bare name is known for one too.
  StandIns given;
  for (const std::filesystem::path& path : paths) {
    if (path.string().find_first_not_of("./") != std::string::npos) given[path.string()] = "/";
  }
  StandIns names = hosts_;
  names.insert(jobs_.begin(), jobs_.end());
  return ReplaceNames(WithoutPaths(ReplaceNames(remark, given)), names);
}

}  // namespace lockstep

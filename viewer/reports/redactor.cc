#include "viewer/reports/redactor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "collector/checks/describe.h"
#include "collector/checks/fate.h"

namespace lockstep {
namespace {

// Past so many, all between a sentence's first and last quote is taken for one key.
constexpr size_t kMaxKeysWithQuotes = 4096;

template <typename StandIns>
std::string StandIn(StandIns& known, const std::string& secret, std::string_view noun) {
  if (secret.empty()) return secret;
  const auto [entry, added] = known.try_emplace(secret);
  if (added) entry->second = fmt::format("<{} {}>", noun, known.size());
  return entry->second;
}

bool IsInWord(const std::string& text, size_t at) {
  if (at >= text.size()) return false;
  const auto byte = static_cast<unsigned char>(text[at]);
  return std::isalnum(byte) != 0 || byte == '_' || byte >= 0x80;
}

// Cuts the sentence at each secret that is not part of a longer word. What lies between goes
// through `rest`, so that no stand-in is mistaken for a secret.
template <typename StandIns, typename Rest>
std::string Replace(const std::string& sentence, const StandIns& secrets, Rest rest) {
  for (const auto& [secret, stand_in] : secrets) {
    for (size_t at = sentence.find(secret); at != sentence.npos;
         at = sentence.find(secret, at + 1)) {
      const size_t end = at + secret.size();
      if (IsInWord(sentence, at - 1) || IsInWord(sentence, end)) continue;
      return Replace(sentence.substr(0, at), secrets, rest) + stand_in +
             Replace(sentence.substr(end), secrets, rest);
    }
  }
  return rest(sentence);
}

std::string Unchanged(const std::string& text) { return text; }

// A path may hold spaces, so all from the first word with a slash to the last goes.
std::string WithoutPaths(const std::string& sentence) {
  const size_t first = sentence.find('/');
  if (first == sentence.npos) return sentence;
  const size_t end = std::min(sentence.find(' ', sentence.rfind('/')), sentence.size());
  return sentence.substr(0, sentence.rfind(' ', first) + 1) + "<path>" + sentence.substr(end);
}

}  // namespace

void Redactor::OnEnter(const Track& track, uint64_t, const EnteredCall& entered) {
  if (!enabled_) return;
  // Numbered here, hosts and jobs get the same numbers in every format.
  if (!hosts_.contains(track.seat->process->host)) Host(track.seat->process->host);
  if (!jobs_.contains(track.seat->process->attempt->job)) Job(track.seat->process->attempt->job);
  for (const Label& label : entered.call.spec->labels) {
    if (label.text && label.text->find('\'') != std::string::npos &&
        keys_with_quotes_.size() < kMaxKeysWithQuotes) {
      keys_with_quotes_.insert(*label.text);
    }
  }
}

std::string Redactor::Host(const std::string& host) {
  return enabled_ ? StandIn(hosts_, host, "host") : host;
}

std::string Redactor::Job(const std::string& job) {
  return enabled_ ? StandIn(jobs_, job, "job") : job;
}

std::string Redactor::End(const Process& process) const {
  if (!enabled_ || !process.exception) return NameEnd(process);
  return fmt::format("raised {} at {}", process.exception->type,
                     Where(*process.exception->stack.site));
}

void Redactor::Apply(CodeLine& code) const {
  if (!enabled_) return;
  code.file = std::string(BaseName(code.file));
  code.source.clear();
}

void Redactor::Apply(CallFacts& facts) const {
  if (!enabled_) return;
  Apply(facts.code);
  facts.labels.clear();
  facts.key.clear();
}

void Redactor::Apply(Overview& overview) {
  for (Overview::GroupUse& group : overview.groups) group.job = Job(group.job);
  for (Overview::SiteUse& site : overview.sites) Apply(site.code);
  for (Overview::Latecomer& late : overview.waited_for) {
    late.job = Job(late.job);
    late.host = Host(late.host);
  }
}

void Redactor::Apply(Report& report, const Model& model,
                     const std::vector<std::filesystem::path>& paths) {
  if (!enabled_) return;
  for (const Process& process : model.processes) {
    Host(process.host);
    if (process.exception) endings_[NameEnd(process)] = End(process);
  }
  for (const Attempt& attempt : model.attempts) Job(attempt.job);
  for (Finding& finding : report.findings) Apply(finding);

  StandIns names = hosts_;
  names.insert(jobs_.begin(), jobs_.end());
  // With a slash, a path that was given as a bare name is known for one too.
  StandIns given;
  for (const std::filesystem::path& path : paths) {
    if (path.string().find_first_not_of("./") != std::string::npos) given[path.string()] = "/";
  }
  for (std::string& limitation : report.limitations)
    limitation = Replace(WithoutPaths(Replace(limitation, given, Unchanged)), names, Unchanged);
}

void Redactor::Apply(Finding& finding) {
  // The one sentence that begins with a label's name.
  for (const std::string_view verb : {" differs between ranks in", " has differed between ranks"}) {
    const size_t at = finding.summary.find(verb);
    if (at != std::string::npos && at == finding.summary.find(' '))
      finding.summary.replace(0, at, "a key");
  }
  Clear(finding.summary);
  for (std::string& detail : finding.details) Clear(detail);
  for (CitedSite& site : finding.sites) {
    site.labels.clear();
    Apply(site.code);
    for (CodeLine& caller : site.callers) Apply(caller);
  }
  if (finding.aligned) {
    for (AlignedCalls::Row& row : finding.aligned->rows) {
      for (AlignedCalls::Cell& cell : row.cells) Clear(cell.call);
    }
  }
  for (WaitStep& step : finding.waits) Clear(step.call);
  for (Whereabouts& place : finding.whereabouts) {
    place.host = Host(place.host);
    for (CodeLine& code : place.stack) Apply(code);
    for (std::string& call : place.last_calls) Clear(call);
  }
  finding.job = Job(finding.job);
  for (std::string& host : finding.hosts) host = Host(host);
}

void Redactor::Clear(std::string& sentence) {
  // A message may hold quotes, and a key may hold a host's name, so the order matters.
  sentence =
      Replace(sentence, endings_, [this](const std::string& rest) { return WithoutKeys(rest); });
}

std::string Redactor::WithoutKeys(const std::string& sentence) {
  const auto without_hosts = [this](const std::string& text) {
    return Replace(text, hosts_, [this](const std::string& rest) { return WithoutCounters(rest); });
  };
  std::string result;
  size_t done = 0;
  for (size_t open = 0; (open = sentence.find(" '", done)) != sentence.npos;) {
    const size_t start = open + 2;
    const size_t end = EndOfKey(sentence, start);
    result += without_hosts(sentence.substr(done, open + 1 - done));
    result += StandIn(keys_, sentence.substr(start - 1, end - start + 1), "key");
    done = std::min(end + 1, sentence.size());
  }
  return result + without_hosts(sentence.substr(done));
}

size_t Redactor::EndOfKey(const std::string& sentence, size_t start) const {
  const std::string_view rest = std::string_view(sentence).substr(start);
  if (keys_with_quotes_.size() == kMaxKeysWithQuotes)
    return start + std::min(rest.rfind('\''), rest.size());
  for (const std::string& key : keys_with_quotes_) {
    if (rest.starts_with(key) && rest.substr(key.size()).starts_with('\''))
      return start + key.size();
  }
  return start + std::min(rest.find('\''), rest.size());
}

// A loop counter is written "step=3".
std::string Redactor::WithoutCounters(const std::string& sentence) {
  const size_t equals = sentence.find('=');
  if (equals == sentence.npos) return sentence;
  const size_t start = sentence.rfind(' ', equals) + 1;
  const size_t end =
      std::min(sentence.find_first_not_of("-0123456789", equals + 1), sentence.size());
  const std::string word = sentence.substr(start, end - start);
  const std::string head =
      sentence.substr(0, start) + (end > equals + 1 ? StandIn(counters_, word, "counter") : word);
  return head + WithoutCounters(sentence.substr(end));
}

}  // namespace lockstep

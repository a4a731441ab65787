#include "collector/sources/logs/tracebacks.h"

#include <algorithm>
#include <csignal>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/failures.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

constexpr std::string_view kHeading = "Traceback (most recent call last)";
constexpr uint64_t kLinesBetweenFrames = 300;
constexpr size_t kMaxVoicesPerKey = 64;

constexpr std::string_view kExceptionEndings[] = {"Error",   "Exception", "Interrupt", "Exit",
                                                  "Timeout", "Iteration", "Failure",   "Found"};
// These only pass on what happened to another process.
constexpr std::string_view kRelayingTypes[] = {"ChildFailedError",       "ProcessRaisedException",
                                               "ProcessExitedException", "CalledProcessError",
                                               "ActorDiedError",         "RayActorError",
                                               "WorkerCrashedError",     "ActorUnavailableError",
                                               "EngineDeadError",        "SystemExit"};

// What follows `prefix`, whose numbers may differ, or nothing if the text has another.
std::optional<std::string_view> AfterPrefix(std::string_view text, std::string_view prefix) {
  const auto skip_number = [](std::string_view& rest) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of("0123456789")));
  };
  while (!prefix.empty()) {
    if (text.empty() || (text[0] != prefix[0] && !(IsDigit(text[0]) && IsDigit(prefix[0]))))
      return std::nullopt;
    if (IsDigit(prefix[0])) {
      skip_number(text);
      skip_number(prefix);
    } else {
      text.remove_prefix(1);
      prefix.remove_prefix(1);
    }
  }
  return text;
}

// The type that "torch.OutOfMemoryError: …" starts with, or nothing.
std::string_view TypeAt(std::string_view body, bool is_surely_traceback) {
  const std::string_view type = body.substr(0, body.find(':'));
  const std::string_view name = type.substr(type.rfind('.') + 1);
  const auto is_in_type = [](char c) { return IsInName(c) || c == '.'; };
  if (name.empty() || type.size() > 120 || !IsUpper(name[0]) ||
      !std::ranges::all_of(type, is_in_type))
    return "";
  const auto ends = [&](std::string_view ending) { return name.ends_with(ending); };
  const bool is_usual = std::ranges::any_of(kExceptionEndings, ends);
  return is_usual || is_surely_traceback || (name != type && !Has(type, "torch.distributed.run"))
             ? type
             : "";
}

// The function of torch.distributed that the job called, or the one that a framework did.
void NameCallIn(const Frames& frames, FailedWait& wait) {
  for (const Frame& frame : frames) {
    if (!frame.file.ends_with("distributed_c10d.py")) continue;
    if (frame.function == "init_process_group" || frame.function == "new_group")
      wait.type = FailedWait::Type::kSetUp;
    const std::string_view operation = OperationNamed(frame.function);
    if (frame.function.starts_with('_') || operation.empty() || !wait.signature.operation.empty())
      continue;
    wait.signature.operation = operation;
    if ((operation == "send" || operation == "recv") && wait.type != FailedWait::Type::kSetUp)
      wait.type = FailedWait::Type::kMessage;
  }
}

bool IsLaunchers(const Frames& frames) {
  return std::ranges::any_of(frames, [](const Frame& frame) {
    return frame.file.ends_with("distributed/launcher/api.py") ||
           Has(frame.file, "distributed/elastic/agent/");
  });
}

bool IsOutOfMemory(const Raised& raised) {
  return Has(raised.type, "MemoryError") || Has(raised.message, "out of memory");
}

void NoteRaised(Run& run, Account& account, Raised raised) {
  if (account.raised && account.raised->is_fatal) return;
  raised.was_late |= account.waited.has_value();
  run.has_failure |= raised.is_fatal;
  account.raised = std::move(raised);
}

}  // namespace

TracebackReader::Traceback* TracebackReader::Find(const Line& line, std::string_view& body) {
  const Voice& voice = line.voice;
  const auto known = tracebacks_.find({voice.rank, voice.local, voice.task, voice.pid});
  if (known == tracebacks_.end()) return nullptr;
  Traceback* best = nullptr;
  for (Traceback& each : known->second) {
    const auto rest = AfterPrefix(line.text.substr(voice.body), each.prefix);
    if (!rest || !Has(line.text, each.voice.label) ||
        line.number > each.last_line + kLinesBetweenFrames * tracebacks_.size() ||
        (best != nullptr && best->prefix.size() > each.prefix.size())) {
      continue;
    }
    best = &each;
    body = *rest;
  }
  return best;
}

void TracebackReader::Begin(const Line& line, size_t at) {
  const Voice& voice = line.voice;
  std::string_view prefix = line.text.substr(voice.body, at - std::min(at, voice.body));
  if (prefix.ends_with("Original ")) return;  // A loader's worker's, within the message.
  // What is not on the following lines: a progress bar, or the top of Rich's box.
  prefix = Has(prefix, "%|") ? "" : prefix.substr(0, prefix.find("\xe2\x95\xad"));
  Traceback fresh{.voice = voice, .last_line = line.number, .open = 1};
  fresh.is_harmless = line.number <= harmless_until_ || (prefix.starts_with('W') && voice.stamp);
  // Only the hook for uncaught exceptions puts the rank and a space before each line.
  fresh.is_fatal = voice.rank && prefix == " ";
  if (expected_ && line.number <= expected_->second &&
      (!expected_->first.rank || Has(prefix, "traceback :"))) {
    fresh.is_secondhand = fresh.is_fatal = true;
    fresh.voice.rank = expected_->first.rank;
    fresh.voice.local = expected_->first.local;
    prefix = prefix.substr(0, prefix.find("traceback :"));
    expected_.reset();
  }
  if (!Has(prefix, fresh.voice.label) && voice.body == 0) fresh.voice.label.clear();
  fresh.prefix = prefix;

  if (tracebacks_.size() == kMaxEntries) tracebacks_.clear();
  std::vector<Traceback>& alike = tracebacks_[{voice.rank, voice.local, voice.task, voice.pid}];
  std::erase_if(alike, [&](const Traceback& old) {
    return line.number > old.last_line + kLinesBetweenFrames || alike.size() > kMaxVoicesPerKey;
  });
  const auto same = std::ranges::find_if(alike, [&](const Traceback& old) {
    return old.voice.label == fresh.voice.label && AfterPrefix(old.prefix, prefix) == "";
  });
  if (same == alike.end()) return alike.push_back(std::move(fresh));
  if (same->open > 0 && voice.body == 0 && voice.pid == 0) {
    same->is_mixed = true;
    same->last_line = line.number;
    ++same->open;
  } else if (same->is_chained) {
    same->is_chained = false;
    same->open = 1;
  } else {
    *same = std::move(fresh);
  }
}

void TracebackReader::End(Run& run, const Line& line, Traceback& traceback, std::string_view type,
                          std::string_view message) {
  Frames frames(traceback.frames.rbegin(), traceback.frames.rend());
  const bool is_launchers = IsLaunchers(frames);
  if (traceback.is_mixed) frames.clear();
  if (--traceback.open == 0) traceback.frames.clear();
  if (uint32_t signal = SIGINT;
      type == "KeyboardInterrupt" || Match(message, "got signal: {}", signal)) {
    return run.NoteInterruption(signal, line);
  }
  const auto is_type = [&](std::string_view name) { return type.ends_with(name); };
  if (traceback.is_harmless || std::ranges::any_of(kRelayingTypes, is_type) ||
      Has(message, "killed by signal: Terminated")) {
    return;
  }
  const std::optional<Raised> earlier = std::exchange(traceback.earlier, std::nullopt);
  if (std::optional<Waited> waited = WaitEndedBy(type, message)) {
    Account& account = run.AccountOr(traceback.voice, waited->wait.group_rank);
    // It raised first, and then waited in a `finally` block, where its own error could not show.
    if (earlier && !traceback.has_cause && account.raised && !traceback.follows_wait)
      account.raised->was_late = false;
    NameCallIn(frames, waited->wait);
    waited->frames = std::move(frames);
    waited->is_echo = is_launchers || (traceback.follows_wait && !traceback.voice.rank);
    traceback.follows_wait = true;
    if (account.raised && (!earlier || traceback.has_cause) && !account.raised->is_fatal)
      account.raised.reset();
    ReadAccusations(run, line, &account);
    return run.NoteWait(account, std::move(*waited), line);
  }
  if (traceback.follows_wait || (is_launchers && run.HasTrouble())) return;
  Raised raised{.type = std::string(type),
                .message = Kept(message),
                .frames = std::move(frames),
                .quote = run.QuoteOf(line),
                .is_fatal = traceback.is_fatal || is_launchers,
                .was_late = run.IsPastTimeout()};
  if (earlier && IsOutOfMemory(*earlier)) raised = *earlier;
  if (!Has(type, "StopIteration") && !type.ends_with(".Empty")) traceback.earlier = raised;
  // The last exception of a chain takes the place of those before it.
  const bool goes_on = !run.unattributed.empty() && run.unattributed.back().raised &&
                       run.unattributed.back().raised->quote.line == traceback.last_exception;
  Account* account = run.AccountOf(traceback.voice);
  if (account == nullptr)
    account = goes_on ? &run.unattributed.back() : &run.AccountOr(traceback.voice);
  if (account->raised && account->raised->quote.line == traceback.last_exception)
    account->raised.reset();
  traceback.last_exception = raised.quote.line;
  if (!Has(type, "StopIteration") || traceback.is_fatal)
    NoteRaised(run, *account, std::move(raised));
}

// An error that has no traceback: C++'s, glibc's, or the last line of one that was cut.
void TracebackReader::ReadLoneError(Run& run, const Line& line) {
  const std::string_view text = line.text;
  Raised raised{.is_fatal = true, .aborts = true, .was_late = run.IsPastTimeout()};
  if (std::string_view type; Match(text, "an instance of '{}'", type)) {
    const auto is_in_type = [](char c) { return IsInName(c) || c == ':'; };
    thrown_type_ = std::ranges::all_of(type, is_in_type) ? Kept(type) : "";
    return;
  }
  if (const std::string_view what = Trimmed(After(text, "what():")); !what.empty()) {
    if (WaitEndedBy(thrown_type_, what) || Has(what, "with exception") ||
        Has(what, "op.preamble") || Has(what, "Some NCCL operations") || Has(what, "got stuck") ||
        thrown_type_.empty()) {
      return;
    }
    raised.type = thrown_type_;
    raised.message = Kept(what);
  } else if (Has(text, "double free or corruption") || Has(text, "free(): invalid")) {
    raised.type = "a corrupt heap";
  } else if (const std::string_view message = After(text, "OutOfMemoryError: CUDA ");
             Has(message, "Tried to allocate") && !IsReading(line.number)) {
    raised = {.type = "OutOfMemoryError",
              .message = Kept(After(text, "OutOfMemoryError: ")),
              .was_late = raised.was_late};
  } else {
    return;
  }
  raised.quote = run.QuoteOf(line);
  NoteRaised(run, run.AccountOr(line.voice), std::move(raised));
}

bool TracebackReader::Read(Run& run, const Line& line) {
  const std::string_view text = line.text;
  if (Has(text, "Exception ignored") || Has(text, "Exception in thread") ||
      Has(text, "--- Logging error")) {
    harmless_until_ = line.number + 1;
    return false;
  }
  if (const size_t at = text.find(kHeading); at != text.npos) {
    Begin(line, at);
    needed_until_ = line.number + kLinesBetweenFrames;
    return false;
  }
  std::string_view body;
  Traceback* traceback = Find(line, body);
  if (traceback != nullptr && traceback->open == 0 &&
      (Has(body, "During handling of") || Has(body, "was the direct cause"))) {
    traceback->is_chained = true;
    traceback->has_cause = Has(body, "direct cause");
  }
  if (traceback == nullptr || traceback->open == 0) {
    ReadLoneError(run, line);
    return false;
  }
  Frame frame;
  std::string_view file, function;
  if (TypeAt(body, false).empty() &&
      Match(body, "File \"{}\", line {}, in {}", file, frame.line, function)) {
    frame.file = Kept(file);
    frame.function = Kept(function);
    Frames& frames = traceback->frames;
    if (frames.size() == kMaxFrames) frames.erase(frames.begin() + kMaxFrames / 2);
    frames.push_back(std::move(frame));
    traceback->lacks_source = true;
    traceback->last_line = line.number;
    needed_until_ = line.number + kLinesBetweenFrames;
    return true;
  }
  const bool is_source = std::exchange(traceback->lacks_source, false) && body.starts_with("    ");
  if (is_source && !traceback->frames.empty())
    traceback->frames.back().source = Kept(Trimmed(body));
  // A launcher's summary indents the whole traceback.
  if (traceback->is_secondhand && !body.starts_with("   ")) body = Trimmed(body);
  const std::string_view type = TypeAt(body, traceback->is_fatal && !traceback->frames.empty());
  if (type.empty()) return is_source;
  traceback->last_line = line.number;
  End(run, line, *traceback, type, Trimmed(After(body, ":")));
  return !type.ends_with("ProcessExitedException");
}

}  // namespace lockstep::logs

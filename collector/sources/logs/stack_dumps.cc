#include "collector/sources/logs/stack_dumps.h"

#include <fmt/core.h>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

constexpr size_t kMaxThreads = 64;
constexpr uint64_t kLinesOfLocals = 60;

constexpr std::string_view kStandardModules[] = {
    "threading.py", "queue.py",      "selectors.py", "multiprocessing/",
    "concurrent/",  "contextlib.py", "runpy.py",     "subprocess.py",
    "socket.py",    "ssl.py",        "asyncio/",     "http/"};

// "rank 3", "RANK=3" or "rank_3", but no local rank.
std::optional<Rank> RankNamedIn(std::string_view text) {
  for (const std::string_view word : {"rank", "Rank", "RANK"}) {
    const size_t at = text.find(word);
    if (at == text.npos || Has(text, "ocal") || Has(text, "OCAL")) continue;
    const std::string_view rest = text.substr(at + word.size());
    Rank rank = 0;
    if (Begins(rest.substr(std::min(rest.size(), rest.find_first_not_of(" =:_-"))), "{}", rank) &&
        rank < kMaxRanks) {
      return rank;
    }
  }
  return std::nullopt;
}

// "all_reduce (torch/distributed/distributed_c10d.py:2501)", or "poll (libc.so.6)" with --native.
std::optional<Frame> ParseDumpedFrame(std::string_view text) {
  const size_t open = text.rfind(" (");
  if (open == text.npos || !text.ends_with(')')) return std::nullopt;
  const std::string_view place = text.substr(open + 2, text.size() - open - 3);
  const size_t colon = place.rfind(':');
  const std::string_view file = place.substr(0, colon);
  Frame frame;
  if (!file.ends_with(".py") && !file.starts_with('<')) {
    frame.function = Kept(Trimmed(text.substr(0, open)));
    frame.module = Kept(file);
    return frame;
  }
  const std::string_view before = text.substr(0, open);
  frame.function = Kept(before.substr(before.find_last_of(" \t") + 1));
  // It shortens a path to what follows the folder that the package is in.
  const bool is_standard =
      std::ranges::any_of(kStandardModules, [&](auto start) { return file.starts_with(start); });
  frame.file = (file.starts_with("torch/") ? "/site-packages/"
                : is_standard              ? "/lib/python3/"
                                           : "") +
               Kept(file);
  if (colon != place.npos) Begins(place.substr(colon), ":{}", frame.line);
  return frame;
}

}  // namespace

void StackDumpReader::Begin(Run& run, const Line& line, const std::array<std::string, 2>& before) {
  uint32_t pid = 0;
  const bool has_heading = Match(before[0], "Process {}:", pid);
  Account& account =
      run.AccountAt(fmt::format("dump {} {}", line.voice.label, pid ? pid : line.number));
  account.pid = pid;
  account.threads.clear();
  account.voice = line.voice;
  account.voice.rank = RankNamedIn(before[has_heading ? 1 : 0]);
  if (!account.voice.rank) account.voice.rank = RankNamedIn(BaseName(run.file));
  if (Rank local = 0; Match(before[0], "-rank={}", local) || Match(before[0], "_rank={}", local)) {
    if (local < kMaxRanks) account.voice.local = local;
  }
  account.other_quote = run.QuoteOf(has_heading ? Line{before[0], line.number - 1} : line);
  account_ = &account;
}

void StackDumpReader::Read(Run& run, const Line& line, const std::array<std::string, 2>& before) {
  const std::string_view text = line.text;
  std::string_view id, state;
  const bool is_thread =
      Match(text, "Thread {} ({})", id, state) && (state == "idle" || state.starts_with("active"));
  const bool is_main = is_thread && Has(text, "\"MainThread\"");
  const bool has_main =
      account_ != nullptr && std::ranges::any_of(account_->threads, &DumpedThread::main);
  if (uint32_t version = 0; Match(text, "Python v{}.", version)) {
    if (uint32_t pid = 0; !Match(before[0], "Process {}:", pid)) return;
    Begin(run, line, before);
  } else if (is_thread) {
    if (!IsReading(line.number) || (is_main && has_main)) Begin(run, line, before);
    if (account_->threads.size() == kMaxThreads) account_->threads.pop_back();
    account_->threads.push_back({is_main, state != "idle"});
  } else if (std::optional<Frame> frame = ParseDumpedFrame(text);
             frame && IsReading(line.number) && !account_->threads.empty()) {
    Frames& frames = account_->threads.back().frames;
    if (frames.size() < kMaxFrames) frames.push_back(std::move(*frame));
  } else {
    // Anything but its indented variables ends the dump.
    if (!Has(text, "     ") && !Trimmed(text).empty() && account_ != nullptr &&
        !account_->threads.empty())
      needed_until_ = 0;
    return;
  }
  needed_until_ = line.number + kLinesOfLocals;
}

}  // namespace lockstep::logs

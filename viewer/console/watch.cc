#include "viewer/console/watch.h"

#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <iostream>

#include "viewer/console/feed.h"
#include "viewer/console/screen/pages.h"
#include "viewer/console/screen/terminal.h"

namespace lockstep::console {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr milliseconds kSnapshotPatience{5000};
constexpr milliseconds kLongestWaitForRates{1500};
// Spares a complaint about a collector that is about to answer.
constexpr milliseconds kScreenPatience{300};

bool IsComplete(const wire::Answer& answer) {
  const auto& groups = answer.job().groups();
  return (answer.findings().findings().empty() || !answer.finding_details().empty()) &&
         (groups.empty() || answer.job().rates_are_means() || groups[0].has_calls_per_second());
}

void PrintSnapshot(Feed& feed) {
  feed.AwaitFirstAnswer(kSnapshotPatience);
  feed.Update({});
  if (!feed.answer().has_overview()) throw InputError(feed.source().text);
  for (const auto until = steady_clock::now() + kLongestWaitForRates;
       !IsComplete(feed.answer()) && steady_clock::now() < until;) {
    wire::Query query;
    if (const auto& findings = feed.answer().findings().findings(); !findings.empty())
      query.set_finding(findings[0].id());
    feed.Update(query);
    if (!IsComplete(feed.answer())) feed.Wait(-1);
  }
  if (!(std::cout << Snapshot(feed.answer(), feed.source().text) << std::flush))
    throw InputError("cannot write the snapshot; send it to a place that you may write to");
}

void RunScreen(Feed& feed) {
  feed.AwaitFirstAnswer(kScreenPatience);
  Terminal terminal;
  Navigator navigator(feed.answer());
  Source::State state = feed.source().state;
  do {
    while (const std::optional<int> key = terminal.NextKey()) {
      if (*key == 'q') return;
      navigator.Press(*key);
    }
    feed.Update(navigator.TakeQuery());
    Source source = feed.source();
    if (source.state == Source::State::kAway && !feed.is_reading_trace())
      source.text += "; trying again";
    // Reading a trace may have shown its progress.
    if (std::exchange(state, source.state) != state) terminal.Repaint();
    terminal.Show(navigator.Draw(source, terminal.width(), terminal.height()));
  } while (feed.Wait(STDIN_FILENO));
}

}  // namespace
}  // namespace lockstep::console

int lockstep::Watch(const WatchOptions& options) {
  std::setlocale(LC_CTYPE, "");
  console::Feed feed(options);
  if (isatty(STDOUT_FILENO) != 0 && isatty(STDIN_FILENO) != 0) {
    console::RunScreen(feed);
  } else {
    console::PrintSnapshot(feed);
  }
  if (feed.is_reading_trace()) std::quick_exit(0);
  return 0;
}

#include "collector/wording/slowdowns.h"

#include <fmt/format.h>

#include "collector/wording/job_label.h"
#include "collector/wording/names.h"

namespace lockstep {
namespace {

constexpr size_t kMaxFramesOfSlowdown = 4;

std::string NameLoss(const Slowdown& slowdown) {
  const double seconds = static_cast<double>(slowdown.lost) / kSecond;
  return fmt::format(
      "{}, {:.0f}% of the run",
      seconds < 10 ? fmt::format("{:.1f} s", seconds) : NameDuration(slowdown.lost + kSecond / 2),
      100 * slowdown.share);
}

std::string NameSteps(const SlowdownDiagnosis& diagnosis, const Slowdown& slowdown) {
  constexpr std::string_view kOrdinals[] = {"",       "second ",  "third ",  "fourth ", "fifth ",
                                            "sixth ", "seventh ", "eighth ", "ninth ",  "tenth "};
  const std::string which = slowdown.every == 0 ? Count(slowdown.step_count, "step")
                            : slowdown.every <= std::size(kOrdinals)
                                ? fmt::format("every {}step", kOrdinals[slowdown.every - 1])
                                : fmt::format("one step of every {}", slowdown.every);
  // The rounds of set-up are not looked at, so it may have begun in them.
  if (diagnosis.marks.front().round == thresholds::kRoundsOfSetUp) {
    return fmt::format("in {}{}", which,
                       slowdown.goes_on ? "" : fmt::format(" up to step {}", slowdown.last_step));
  }
  return fmt::format("in {} from step {}{}", which, slowdown.steps.front(),
                     slowdown.goes_on ? "" : fmt::format(" to {}", slowdown.last_step));
}

std::string NamePlace(const CodeLine& code) {
  const bool has_function = code.line != 0 && !code.function.starts_with('<');
  return has_function ? fmt::format("{} in {}", Where(code), code.function) : Where(code);
}

std::string NameReason(const SlowdownDiagnosis& diagnosis, const Slowdown& slowdown) {
  const std::string at = slowdown.sites.empty() ? "" : "at " + NamePlace(slowdown.sites[0].code);
  const auto and_at = [&](std::string_view lead) {
    return at.empty() ? "" : fmt::format(" {}{}", lead, at);
  };
  switch (diagnosis.cause) {
    case SlowCause::kGc:
      return ", in Python's garbage collector" + and_at("");
    case SlowCause::kCpu:
      return ", waiting for a CPU";
    case SlowCause::kDevice:
      return fmt::format(", with work on {}{}", Agree(diagnosis.ranks, "its GPU", "their GPUs"),
                         and_at("that ends "));
    default:
      if (!at.empty()) return ", " + at;
      return !diagnosis.call ? ""
                             : fmt::format(", before the {} at {}", OperationOf(*diagnosis.call),
                                           Where(*diagnosis.call->site));
  }
}

std::string_view AdviceOn(const SlowdownDiagnosis& diagnosis) {
  switch (diagnosis.cause) {
    case SlowCause::kGc:
      return "Have all ranks collect garbage in the same step: call gc.disable() once, and "
             "gc.collect() every few steps. gc.freeze() after set-up shortens each pause.";
    case SlowCause::kCpu:
      return "The thread was ready to run and had no core. Look at what else runs on the host, at "
             "the CPU limit, and at the number of threads and loader workers.";
    case SlowCause::kDevice:
      return "The host was on time and the GPU was not. Compare the ranks' inputs, and the GPUs' "
             "clocks and temperatures.";
    case SlowCause::kNetwork:
      return "Every rank had entered the call, so the time went to the network. That does not show "
             "which link is slow. "
             "Test the links between these ranks' hosts.";
    default:
      if (!diagnosis.is_sampled)
        return "The trace has no stack samples to show where the time went. The cause may be the "
               "code, the GPU or a lack of CPU.";
      return diagnosis.takes_turns
                 ? "Each step lasts as long as its slowest rank. Give the ranks equal work in each "
                   "step, for example by sorting samples by length."
                 : "The other ranks do not have this work. Spread it over all ranks, or move it "
                   "off the training thread.";
  }
}

// The costliest line and its callers, then the other lines.
std::vector<CitedSite> SitesOf(const SlowdownDiagnosis& diagnosis, const Redactor& redactor) {
  std::vector<CitedSite> sites;
  for (const Losses::Place& place : diagnosis.places) {
    const Site& site = *place.site;
    std::vector<CodeLine> lines;
    for (const uint32_t index : site.own) {
      const Frame& frame = *site.frames[index];
      if (index < site.cited_index || frame.origin != site.cited()->origin) continue;
      if (lines.size() < kMaxFramesOfSlowdown) redactor.Apply(lines.emplace_back(CodeOf(frame)));
    }
    const auto end = sites.empty() ? lines.end() : lines.begin() + 1;
    for (auto line = lines.begin(); line != end; ++line) {
      if (std::ranges::count(sites, *line, &CitedSite::code) == 0)
        sites.push_back({diagnosis.ranks, *line, {}, {line + 1, lines.end()}});
    }
  }
  return sites;
}

}  // namespace

std::string_view NameOf(SlowCause cause) {
  constexpr std::string_view kNames[] = {"code", "gc", "cpu", "device", "network"};
  return kNames[static_cast<int>(cause)];
}

Slowdown Word(const SlowdownDiagnosis& diagnosis, const Attempt& attempt, Redactor& redactor) {
  Slowdown slowdown{.cause = diagnosis.cause,
                    .ranks = diagnosis.ranks,
                    .sites = SitesOf(diagnosis, redactor),
                    .advice = std::string(AdviceOn(diagnosis)),
                    .lost = diagnosis.lost,
                    .share = static_cast<double>(diagnosis.lost) /
                             static_cast<double>(std::max(diagnosis.run, diagnosis.lost)),
                    .step_count = diagnosis.rounds,
                    .last_step = StepOf(diagnosis.last, redactor),
                    .every = diagnosis.every,
                    .began_after = diagnosis.began_after,
                    .began_at = diagnosis.began_at,
                    .goes_on = diagnosis.goes_on,
                    .job = redactor.Job(attempt.job),
                    .job_label = JobLabel(attempt, redactor),
                    .attempt = attempt.number,
                    .attempt_serial = attempt.serial};
  for (const RoundMark& mark : diagnosis.marks) slowdown.steps.push_back(StepOf(mark, redactor));
  for (const std::string& host : diagnosis.hosts) slowdown.hosts.push_back(redactor.Host(host));
  if (diagnosis.group) {
    slowdown.summary = fmt::format(
        "the network held {} up for {}, {}: the {} at {} on {} is slow for its size",
        NameRanks(slowdown.ranks), NameLoss(slowdown), NameSteps(diagnosis, slowdown),
        OperationOf(*diagnosis.call), Where(*diagnosis.call->site), NameGroup(*diagnosis.group));
  } else {
    slowdown.summary =
        fmt::format("{} {} the others up for {}, {}{}", NameRanks(slowdown.ranks),
                    diagnosis.takes_turns ? "took turns to hold" : "held", NameLoss(slowdown),
                    NameSteps(diagnosis, slowdown), NameReason(diagnosis, slowdown));
  }
  return slowdown;
}

}  // namespace lockstep

#include "collector/wording/context.h"

#include <array>

namespace lockstep {
namespace {

void TellTrustedStep(Writer& out, const Context::Step& spoilt) {
  if (!out.redactor.enabled()) out.finding.last_trusted_step = spoilt.value - 1;
  const std::string first = out.redactor.Counter(spoilt.counter, spoilt.value);
  if (spoilt.value == 0)
    return out.Detail("No step can be trusted: the ranks got wrong results from {} on.", first);
  out.Detail("The last step that can be trusted is {}. Use a checkpoint from before {} began.",
             out.redactor.Counter(spoilt.counter, spoilt.value - 1), first);
}

std::string_view NameProof(Context::Proof proof) {
  constexpr std::array kProofs{"",
                               "the fault is in the calls that the ranks make",
                               "the ranks make their calls in orders that block each other",
                               "the program raised an exception of its own",
                               "the program exited by itself",
                               "an assertion failed in a kernel",
                               ""};
  return kProofs.at(static_cast<size_t>(proof));
}

std::string_view NameSymptom(Symptom::Type type) {
  constexpr std::array kSymptoms{"the kernel killed a process for lack of memory",
                                 "the job's CPU quota was used up",
                                 "the rank was starved of CPU",
                                 "memory was scarce",
                                 "I/O was slow",
                                 "a disk is full",
                                 "a thread was held in uninterruptible sleep",
                                 "a GPU reported an error",
                                 "a GPU was throttled",
                                 "a link went down",
                                 "a link counted errors"};
  return kSymptoms.at(static_cast<size_t>(type) - 1);
}

std::string_view AdviceFor(const Context::Sign& cause) {
  if (cause.is_hosts_own)
    return "Run the job again without this host. `lockstep analyze --format hosts` lists the hosts "
           "to leave out.";
  switch (cause.symptom.type) {
    case Symptom::Type::kOomKill:
      return "Ask for more memory, or use less. Nothing shows that another host would do better.";
    case Symptom::Type::kDiskFull:
      return "Make room there, or write elsewhere.";
    case Symptom::Type::kCpuStarved:
    case Symptom::Type::kCpuThrottled:
      return "Give each rank more CPU, or run fewer other processes on its host.";
    default:
      return "Show this to the cluster's administrators. Nothing shows that avoiding one host "
             "would help.";
  }
}

void TellOrigin(Writer& out, const Context& context) {
  constexpr size_t kMaxSignsTold = 6;
  Finding& finding = out.finding;
  finding.origin = context.origin;
  finding.unread.assign(context.unread.begin(), context.unread.end());
  if (context.origin == FaultOrigin::kProgram)
    finding.origin_evidence.emplace_back(NameProof(context.proof));
  for (const Context::Sign& sign : context.signs) {
    const std::string host = out.redactor.Host(sign.host);
    const std::string reading = out.redactor.Headline(sign.symptom.reading);
    const std::string text = fmt::format("on {}, {}{}{}", host, NameSymptom(sign.symptom.type),
                                         reading.empty() ? "" : ": ", reading);
    if (sign.is_hosts_own) finding.suspect_hosts.push_back({host, {text}});
    if (finding.origin_evidence.size() == kMaxSignsTold) continue;
    finding.origin_evidence.push_back(text);
    out.Detail("{} {}.",
               sign.is_cause ? "This comes from the machine:" : "This may be unrelated:", text);
  }
  if (context.origin == FaultOrigin::kMachine && !context.signs.empty())
    out.Advise(AdviceFor(context.signs.front()));
}

}  // namespace

void WordContext(Writer& out, const Context& context) {
  TellOrigin(out, context);
  if (context.spoilt_from) TellTrustedStep(out, *context.spoilt_from);
  if (context.test) {
    out.finding.test = out.redactor.Test(*context.test);
    out.Detail("It happened in the test {}", out.finding.test);
  }
}

}  // namespace lockstep

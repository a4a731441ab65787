#include "viewer/reports/analyze.h"

#include <fmt/core.h>
#include <unistd.h>

#include "proto/format.h"
#include "proto/switches.h"
#include "viewer/exit_codes.h"
#include "viewer/reports/analysis.h"
#include "viewer/reports/html_report.h"
#include "viewer/reports/json_report.h"
#include "viewer/reports/junit_report.h"
#include "viewer/reports/output.h"
#include "viewer/reports/perfetto_report.h"
#include "viewer/reports/suspect_hosts.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

std::string FormatOf(const AnalyzeOptions& options) {
  if (!options.format.empty()) return options.format;
  const std::string ending = Folded(options.output.value_or("").extension().string());
  if (ending == ".json") return "json";
  if (ending == ".xml") return "junit";
  if (ending == ".html" || ending == ".htm") return "html";
  return ending == ".pftrace" ? "perfetto" : "text";
}

Verdict WriteReport(const AnalyzeOptions& options) {
  const std::string format = FormatOf(options);
  Output output(options.output, options.paths);
  if (output.IsTerminal() && (format == "html" || format == "perfetto")) {
    throw InputError("this format is not for a terminal; add -o report." +
                     (format == "html" ? format : "pftrace"));
  }
  Redactor redactor(options.redact);
  const auto read = [&](const CallStream::Sink& each_call) {
    return ReadTraces(options.paths, options.settings, redactor, each_call);
  };
  if (format == "perfetto") {
    PerfettoWriter writer(output, redactor);
    const Analysis analysis = read([&](const SeenCall& call) { writer.Add(call); });
    writer.Conclude(analysis);
    return analysis.report.verdict;
  }
  if (format == "html") {
    TimelineRecorder recorder;
    const Analysis analysis = read([&](const SeenCall& call) { recorder.Add(call); });
    output.Write(HtmlReport(analysis, recorder, redactor));
    return analysis.report.verdict;
  }
  const Analysis analysis = read({});
  if (format == "hosts") {
    output.Write(HostList(analysis.report));
    return analysis.report.verdict;
  }
  if (format == "junit") {
    output.Write(
        JunitReport(analysis.report, options.strict ? Severity::kWarning : Severity::kError));
    return analysis.report.verdict;
  }
  output.Write(format == "json" ? JsonReport(analysis.report, analysis.overview)
                                : TextReport(analysis.report, analysis.overview));
  return analysis.report.verdict;
}

}  // namespace

int Analyze(const AnalyzeOptions& options) {
  const Verdict verdict = WriteReport(options);
  const bool failed =
      verdict == Verdict::kFault || (options.strict && verdict == Verdict::kSuspect);
  // Or an exit code of 1 would look like a file that could not be written.
  if (options.output && isatty(STDERR_FILENO) != 0) {
    fmt::print(stderr, "lockstep: wrote {}{}\n", options.output->string(),
               failed ? "; the exit code is 1 because of what it reports" : "");
  }
  return failed ? kExitFault : 0;
}

}  // namespace lockstep

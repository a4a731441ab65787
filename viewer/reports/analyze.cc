#include "viewer/reports/analyze.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "collector/sources/replay.h"
#include "proto/format.h"
#include "viewer/exit_codes.h"
#include "viewer/reports/json_report.h"
#include "viewer/reports/text_report.h"

namespace lockstep {

int Analyze(const AnalyzeOptions& options) {
  const Report report = Replay(options.paths, options.settings).report;
  std::ofstream file;
  if (options.output) file.open(*options.output);
  std::ostream& out = options.output ? file : std::cout;
  if (!(out << (options.format == "json" ? JsonReport(report) : TextReport(report))
            << std::flush)) {
    throw InputError("cannot write " + options.output.value_or("the report").string() + ": " +
                     std::strerror(errno) + "; give -o a path that you may write to");
  }
  const bool failed =
      report.verdict == Verdict::kFault || (options.strict && report.verdict == Verdict::kSuspect);
  return failed ? kExitFault : 0;
}

}  // namespace lockstep

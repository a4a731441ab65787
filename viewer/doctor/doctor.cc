#include "viewer/doctor/doctor.h"

#include <algorithm>
#include <iostream>

#include "proto/format.h"
#include "viewer/doctor/attach_check.h"
#include "viewer/doctor/checkup.h"
#include "viewer/doctor/collector_check.h"
#include "viewer/doctor/native_check.h"
#include "viewer/doctor/python_check.h"
#include "viewer/doctor/runner.h"
#include "viewer/doctor/target.h"
#include "viewer/exit_codes.h"

namespace lockstep {

int Doctor(const DoctorOptions& options) {
  using namespace doctor;
  const Target target = FindTarget(options.command);
  Checkup checkup;
  std::string torch_version;
  try {
    const Runner runner(std::chrono::seconds(options.timeout_s));
    if (target.is_native) {
      CheckNative(target, runner, checkup);
    } else {
      const SelfTest test = RunSelfTest(target, runner);
      CheckPython(test, checkup);
      torch_version = test.facts.torch_version;
    }
  } catch (const Interrupted& interrupted) {
    return 128 + interrupted.signal;
  }
  CheckAttach(torch_version, checkup);
  CheckCollector(options.collector, options.insecure, checkup);
  if (!(std::cout << CheckupText(checkup) << std::flush)) {
    throw InputError("cannot write the result; send it to a place that you may write to");
  }
  return std::ranges::any_of(checkup.remarks, &Remark::is_problem) ? kExitFault : 0;
}

}  // namespace lockstep

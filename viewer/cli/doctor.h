#pragma once

#include "proto/switches.h"
#include "viewer/cli/common.h"
#include "viewer/doctor/doctor.h"

namespace lockstep {

inline void AddDoctor(CLI::App& app, Action& action) {
  CLI::App* doctor =
      app.add_subcommand("doctor", "Say what would be seen of a job, and what to mend");
  auto& options = Bind<DoctorOptions>(*doctor, action, Doctor);
  doctor->add_option("--collector", options.collector, "Also try the collector at this address")
      ->envname("LOCKSTEP_COLLECTOR")
      ->type_name("ADDR");
  options.insecure = IsOn(kInsecureSwitch);
  AddInsecure(*doctor, options.insecure);
  doctor
      ->add_option("--timeout", options.timeout_s,
                   "Time for the self-test (default: " + std::to_string(options.timeout_s) + ")")
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 86400).description(""));
  doctor->add_option("COMMAND", options.command, "The job's command, after -- (default: python3)")
      ->type_name("");
  doctor->positionals_at_end();
  doctor->footer(
      "Example:\n  lockstep doctor -- torchrun --nproc-per-node 8 train.py\n\n"
      "A two-rank self-test runs in place of the job. Exits 1 if there is something to mend.");
}

}  // namespace lockstep

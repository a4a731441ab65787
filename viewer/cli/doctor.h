#pragma once

#include "proto/switches.h"
#include "viewer/cli/common.h"
#include "viewer/doctor/doctor.h"

namespace lockstep {

inline void AddDoctor(CLI::App& app, Action& action) {
  CLI::App* doctor = app.add_subcommand(
      "doctor", "Check that lockstep can see a job's calls, and say what to fix");
  auto& options = Bind<DoctorOptions>(*doctor, action, Doctor);
  doctor
      ->add_option("--collector", options.collector,
                   "Also check that the collector at this address answers")
      ->envname("LOCKSTEP_COLLECTOR")
      ->type_name("ADDR");
  options.insecure = IsOn(kInsecureSwitch);
  AddInsecure(*doctor, options.insecure);
  doctor
      ->add_option(
          "--timeout", options.timeout_s,
          "End the self-test after this long (default: " + std::to_string(options.timeout_s) + ")")
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 86400).description(""));
  doctor->add_option("COMMAND", options.command, "The job's command, after -- (default: python3)")
      ->type_name("");
  doctor->positionals_at_end();
  doctor->footer(
      "Example:\n  lockstep doctor -- torchrun --nproc-per-node 8 train.py\n\n"
      "It runs a two-rank self-test instead of the job, and exits with 1 if it finds a problem.");
}

}  // namespace lockstep

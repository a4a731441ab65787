#include "viewer/doctor/python_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace lockstep::doctor {
namespace {

constexpr const char* kNameThePython =
    "Name the job's Python or launcher, as in `lockstep doctor -- .venv/bin/python`.";
constexpr const char* kOtherTorch = "Use a newer lockstep, or a release of PyTorch from PyPI.";

bool IsNcclStatic(const Facts& facts) { return facts.has_nccl && facts.nccl_path.empty(); }

bool Misses(const SelfTest& test, Seen Sight::*aspect) {
  return test.gloo.*aspect == Seen::kNo || test.nccl.*aspect == Seen::kNo;
}

// The shim's own sentence about this subject, or nothing.
std::string LimitationOf(const SelfTest& test, std::string_view subject) {
  const auto found = std::ranges::find_if(
      test.limitations, [&](const std::string& text) { return text.starts_with(subject); });
  return found == test.limitations.end() ? "" : *found;
}

void ListParts(const Facts& facts, Checkup& checkup) {
  if (facts.python_path.empty()) return;
  checkup.parts.push_back({"Python", facts.python_version, facts.python_path});
  if (facts.torch_path.empty()) return;
  checkup.parts.push_back({"PyTorch", facts.torch_version, facts.torch_path});
  checkup.parts.push_back({"NCCL",
                           IsNcclStatic(facts)       ? "static"
                           : facts.nccl_path.empty() ? "none"
                                                     : facts.nccl_version,
                           facts.nccl_path});
  checkup.parts.push_back({"GPUs", std::to_string(facts.gpus)});
}

// False if it did not get far enough for its trace to say what is missing.
bool CheckRun(const SelfTest& test, Checkup& checkup) {
  const Facts& facts = test.facts;
  if (!test.ran.status) {
    checkup.AddProblem("The self-test did not end in time.",
                       "If PyTorch loads slowly here, raise --timeout.", LastLines(test.ran));
  } else if (facts.python_path.empty()) {
    checkup.AddProblem("The self-test did not start.",
                       fmt::format("{} For a container, run the doctor inside it.", kNameThePython),
                       LastLines(test.ran));
  } else if (!facts.import_error.empty()) {
    checkup.AddProblem("This Python cannot import torch: " + facts.import_error, kNameThePython);
  } else if (test.ran.status != 0) {
    checkup.AddProblem("The self-test failed.",
                       "If it fails with LOCKSTEP_DISABLE=1 too, fix PyTorch or the driver first.",
                       LastLines(test.ran));
  } else if (!facts.has_gloo && !facts.has_nccl) {
    checkup.AddProblem("This PyTorch was built without Gloo and NCCL.", "Install one from PyPI.");
  } else {
    return true;
  }
  return false;
}

// False if nothing is recorded.
bool CheckRecording(const SelfTest& test, Checkup& checkup) {
  if (test.facts.disabled) {
    checkup.AddProblem("LOCKSTEP_DISABLE is set, so nothing is recorded.", "Unset it.");
  } else if (test.facts.preload.find("liblockstep.so") == std::string::npos) {
    checkup.AddProblem("The command drops lockstep from LD_PRELOAD, so nothing is recorded.",
                       "Put `lockstep run --` after the wrapper that sets or clears it.");
  } else if (!test.facts.has_shim) {
    checkup.AddProblem("This Python does not load liblockstep.so, so nothing is recorded.",
                       "Use a dynamically linked Python that can read lockstep's lib folder.",
                       LastLines(test.ran));
  } else if (test.processes_heard == 0 && test.facts.gloo_calls + test.facts.nccl_calls > 0) {
    checkup.AddProblem("No rank's records reached the collector.",
                       "Keep lockstep-sender in the same folder as lockstep, and check that no "
                       "wrapper clears LOCKSTEP_COLLECTOR.",
                       LastLines(test.ran));
  } else {
    return true;
  }
  return false;
}

void CheckTorchHooks(const SelfTest& test, Checkup& checkup) {
  const std::string unknown = LimitationOf(test, "PyTorch ");
  if (Misses(test, &Sight::calls) || Misses(test, &Sight::shapes)) {
    checkup.AddProblem(
        unknown.empty() ? "lockstep cannot see all of this PyTorch's calls." : unknown,
        kOtherTorch);
  } else if (!unknown.empty()) {
    checkup.AddNote(unknown, "Nothing was missing in the self-test, but it tries only all_reduce.");
  }
}

void CheckSites(const SelfTest& test, Checkup& checkup) {
  const auto misses_alone = [&](Seen Sight::*aspect) {
    return std::ranges::any_of(std::array{test.gloo, test.nccl}, [&](const Sight& sight) {
      return sight.calls == Seen::kYes && sight.*aspect == Seen::kNo;
    });
  };
  if (const std::string unknown = LimitationOf(test, "Python "); !unknown.empty()) {
    checkup.AddProblem(unknown,
                       "Use a final release of CPython with the GIL, or a newer lockstep.");
  } else if (test.facts.labels_off) {
    checkup.AddNote("LOCKSTEP_LABELS=0 is set, so a report names no key.",
                    "Unset it to see keys in reports.");
  } else if (misses_alone(&Sight::lines) || misses_alone(&Sight::keys)) {
    checkup.AddProblem("This Python's frames could not be read.", "Use a standard CPython.");
  }
}

void CheckNccl(const SelfTest& test, Checkup& checkup) {
  const Facts& facts = test.facts;
  const std::string effect =
      "so NCCL calls are matched but not seen to finish, and a hang may go unexplained.";
  if (facts.has_nccl && facts.preload.find("libnccl.so") < facts.preload.find("liblockstep.so")) {
    checkup.AddProblem("LD_PRELOAD puts NCCL ahead of lockstep, " + effect,
                       "Put liblockstep.so first in LD_PRELOAD.");
  } else if (IsNcclStatic(facts) || test.nccl_is_hidden) {
    checkup.AddProblem("This PyTorch links NCCL statically, " + effect,
                       "Install PyTorch from PyPI, or build it with USE_SYSTEM_NCCL=1 and "
                       "USE_STATIC_NCCL=0.");
  } else if (facts.has_nccl && facts.completion_off) {
    checkup.AddNote("LOCKSTEP_COMPLETION=0 is set, " + effect, "Unset it to see calls finish.");
  } else if (test.nccl.calls == Seen::kYes && test.nccl.completion == Seen::kNo) {
    checkup.AddProblem("CUDA's events could not be used, " + effect,
                       "Check that libcuda.so.1 is the driver's own, and not a stub.",
                       test.limitations);
  }
  if (facts.has_nccl && facts.gpus == 0) {
    checkup.AddNote("PyTorch sees no GPU here, so NCCL was not tested.",
                    "Run the doctor on a host of the job.");
  } else if (facts.shares_gpu) {
    checkup.AddNote("PyTorch sees one GPU here, so two ranks shared it and talked over sockets.");
  } else if (facts.has_nccl && facts.gpus == 1) {
    checkup.AddNote("The only GPU here admits one process, so NCCL was tested with one rank.");
  }
}

// Whatever else the shim said, such as that it could not read a version's options.
void AddOtherLimitations(const SelfTest& test, Checkup& checkup) {
  if (std::ranges::any_of(checkup.remarks, &Remark::is_problem)) return;
  for (const std::string& text : test.limitations) {
    if (std::ranges::count(checkup.remarks, text, &Remark::text) == 0) checkup.AddNote(text);
  }
}

}  // namespace

void CheckPython(const SelfTest& test, Checkup& checkup) {
  ListParts(test.facts, checkup);
  if (test.ran.status && !test.facts.torch_path.empty()) {
    if (test.facts.has_gloo) checkup.sights.push_back(test.gloo);
    if (test.facts.has_nccl) checkup.sights.push_back(test.nccl);
  }
  if (!CheckRun(test, checkup) || !CheckRecording(test, checkup)) return;
  CheckTorchHooks(test, checkup);
  CheckSites(test, checkup);
  CheckNccl(test, checkup);
  AddOtherLimitations(test, checkup);
}

}  // namespace lockstep::doctor

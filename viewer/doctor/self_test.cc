#include "viewer/doctor/self_test.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "collector/views/call_stream.h"
#include "proto/format.h"
#include "viewer/reports/analysis.h"

namespace lockstep::doctor {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Facts, python_version, python_path, has_shim,
                                                preload, disabled, labels_off, completion_off,
                                                import_error, torch_version, torch_path, has_gloo,
                                                has_nccl, nccl_version, nccl_path, gpus, shares_gpu,
                                                gloo_calls, nccl_calls)

namespace {

namespace fs = std::filesystem;

#include "viewer/doctor/scripts.inc"

constexpr std::string_view kScriptName = "self_test.py";

// Inside a job's allocation these would make the self-test report to that job's collector.
constexpr const char* kLauncherVariables[] = {"WORLD_SIZE", "GROUP_WORLD_SIZE",
                                              "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"};

std::vector<std::string> SelfTestCommand(const Target& target, const fs::path& folder) {
  std::vector<std::string> command{"env"};
  for (const char* variable : kLauncherVariables) command.insert(command.end(), {"-u", variable});
  command.insert(command.end(), {fs::read_symlink("/proc/self/exe"), "run", "--trace-dir",
                                 folder / "trace", "--"});
  command.insert(command.end(), target.wrappers.begin(), target.wrappers.end());
  command.insert(command.end(),
                 {"sh", folder / "find_python.sh", target.program, folder / kScriptName});
  return command;
}

Facts ReadFacts(const fs::path& path) {
  nlohmann::json facts = nlohmann::json::object();
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    // A path that is not UTF-8, or a rank killed as it wrote, costs one line.
    const auto told = nlohmann::json::parse(line, nullptr, false);
    if (told.is_object()) facts.update(told);
  }
  return facts;
}

class Tally {
 public:
  void Add(const SeenCall& call) {
    const CallFacts& facts = *call.facts;
    if (facts.operation != "all_reduce" || facts.signature.count != 6) return;
    ++calls_;
    shapes_ += facts.shape == std::vector<uint64_t>{2, 3};
    lines_ += BaseName(facts.code.file) == kScriptName &&
              facts.code.source.find("all_reduce") != std::string::npos;
    keys_ += std::ranges::count(facts.labels, Secret("key"), &Label::name) > 0;
    finished_ += call.state == SeenCall::State::kFinished;
  }

  void Fill(Sight& sight, int made) const {
    if (made == 0) return;
    const auto seen = [made](int count) { return count == made ? Seen::kYes : Seen::kNo; };
    sight = {sight.backend, seen(calls_), seen(shapes_),
             seen(lines_),  seen(keys_),  seen(finished_)};
  }

 private:
  int calls_ = 0;
  int shapes_ = 0;
  int lines_ = 0;
  int keys_ = 0;
  int finished_ = 0;
};

void ReadSelfTestTrace(const fs::path& trace, SelfTest& test) {
  Tally gloo;
  Tally nccl;
  Redactor redactor(false);
  const Analysis analysis = ReadTraces({trace}, {}, redactor, [&](const SeenCall& call) {
    (call.group().backend == &backends::kGloo ? gloo : nccl).Add(call);
    test.nccl_is_hidden |= call.group().backend == &backends::kTorchNccl;
  });
  gloo.Fill(test.gloo, test.facts.gloo_calls);
  nccl.Fill(test.nccl, test.facts.nccl_calls);
  test.processes_heard = analysis.report.processes;
  test.limitations = analysis.report.limitations;
}

}  // namespace

SelfTest RunSelfTest(const Target& target, const Runner& runner) {
  const fs::path& folder = runner.folder();
  if (!(std::ofstream(folder / kScriptName) << kSelfTestScript << std::flush) ||
      !(std::ofstream(folder / "one_gpu.py") << kOneGpuScript << std::flush) ||
      !(std::ofstream(folder / "find_python.sh") << kFindPythonScript << std::flush)) {
    throw InputError("cannot write the self-test; make room in /tmp");
  }
  SelfTest test{runner.Run(SelfTestCommand(target, folder)), ReadFacts(folder / "facts")};
  // What `lockstep run` says of its trace, and its guess at why that is empty, would mislead here.
  std::vector<std::string>& output = test.ran.output;
  output.erase(std::ranges::find(output, "lockstep: no collective was seen"), output.end());
  std::erase_if(output, [](const std::string& line) {
    return line.empty() || line.starts_with("lockstep: recording to") ||
           line.starts_with("lockstep: to see this again");
  });
  if (test.ran.status && !test.facts.python_path.empty()) ReadSelfTestTrace(folder / "trace", test);
  return test;
}

}  // namespace lockstep::doctor

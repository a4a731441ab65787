// write_fuzz_seeds FOLDER: writes FOLDER/trace and FOLDER/wire, from small simulated jobs.
#include "proto/trace_reader.h"
#include "proto/wire.pb.h"
#include "tests/support/files.h"
#include "tests/support/scratch_dir.h"
#include "tests/support/simulation.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

// Rank 1 does `fault` in place of its last call.
JobPlan JobWith(const Op& fault) {
  JobPlan plan(2);
  for (Rank rank = 0; rank < 2; ++rank) {
    Program& program = plan.programs[rank];
    program.push_back({.line = 8, .operation = rank == 0 ? "send" : "recv", .peer = 1 - rank});
    for (int64_t step = 0; step < 3; ++step) {
      for (const char* key : {"a", "b"})
        program.push_back({.line = 22, .key = key, .step = step, .loops = {10, 20}});
    }
  }
  plan.programs[1].back() = fault;
  return plan;
}

void Write(const fs::path& folder, const std::string& name, const Op& fault, bool nccl) {
  const ScratchDir files;
  Simulate(JobWith(fault), {.nccl = nccl,
                            .duration = 3 * kSecond,
                            .collector_trace = files.path(),
                            .sender_traces = files.path()});
  const fs::path collected = files.path() / "collector.0.lockstep";
  std::string trace = nccl ? "" : ReadFile(collected);
  trace += ReadFile(files.path() / "1.0.lockstep");
  if (nccl) trace += ReadFile(files.path() / "0.0.lockstep");
  WriteFile(folder / "trace" / name, trace);

  pb::Upload upload;
  pb::Block block;
  for (TraceReader reader = *TraceReader::Open(collected); reader.Next(block);)
    upload.mutable_batches()->MergeFrom(block.batches());
  WriteFile(folder / "wire" / name, upload.SerializeAsString());
}

}  // namespace
}  // namespace lockstep::testing

int main(int argc, char** argv) {
  using namespace lockstep::testing;
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  for (const char* fuzzer : {"trace", "wire"}) std::filesystem::create_directories(folder / fuzzer);
  Write(folder, "mismatch", {.line = 30, .operation = "broadcast", .root = 0}, true);
  Write(folder, "exception", {.type = Op::Type::kRaise, .exception = "KeyError"}, false);
  Write(folder, "deadlock", {.line = 30, .operation = "recv"}, false);
  Write(folder, "stall", {.type = Op::Type::kSleep, .duration = 60 * lockstep::kSecond}, true);
}

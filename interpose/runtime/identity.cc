#include "interpose/runtime/identity.h"

#include <sys/utsname.h>

#include <charconv>
#include <mutex>
#include <optional>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/current_test.h"
#include "interpose/runtime/libraries.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/system.h"
#include "interpose/sites/fatal_exception.h"
#include "interpose/sites/job_title.h"
#include "interpose/sites/sampler.h"

namespace lockstep {
namespace {

constexpr std::pair kOldestTorch{2, 1};
constexpr std::pair kNewestTorch{2, 16};

struct RankVariables {
  const char* rank;
  const char* size;
};
// Under `srun torchrun` the later ones number the launchers, hence the order.
constexpr RankVariables kRankVariables[] = {{"RANK", "WORLD_SIZE"},
                                            {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                            {"PMI_RANK", "PMI_SIZE"},
                                            {"PMI_ID", "PMI_SIZE"},
                                            {"SLURM_PROCID", "SLURM_NTASKS"}};

// The environment is read on the job's threads only, since the job may be changing it.
struct KnownIdentity {
  std::mutex mutex;
  note::Identity identity;
};

std::optional<uint32_t> Number(const char* variable) {
  const std::string_view text = Environment(variable);
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::string Job() {
  const auto text = [](const char* variable) { return std::string(Environment(variable)); };
  if (!text("LOCKSTEP_JOB").empty()) return text("LOCKSTEP_JOB");
  std::string address = text("MASTER_ADDR");
  if (!address.empty() && !text("MASTER_PORT").empty()) {
    // The other hosts of this job must know the master by another name.
    const bool is_loopback = IsLoopback(address);
    if (is_loopback && Number("GROUP_WORLD_SIZE").value_or(1) > 1) return "";
    // Jobs on different hosts may all call their master localhost.
    if (utsname host{}; is_loopback && uname(&host) == 0) address = host.nodename;
    const std::string run = text("TORCHELASTIC_RUN_ID");
    return (run.empty() ? "" : run + "@") + address + ":" + text("MASTER_PORT");
  }
  if (!text("PMIX_NAMESPACE").empty()) return text("PMIX_NAMESPACE");
  return "";
}

std::string TorchVersion() {
  const std::string library = LoadedLibraryPath("libtorch_cpu.so");
  if (library.empty()) return "";
  const std::string path = library.substr(0, library.rfind('/') + 1) + "../version.py";
  const std::string text = ReadFile(path.c_str(), 4096);
  const std::string_view marker = "__version__ = '";
  const size_t found = text.find(marker);
  if (found == std::string::npos) return "";
  const size_t start = found + marker.size();
  return text.substr(start, text.find('\'', start) - start);
}

bool IsTestedTorch(std::string_view version) {
  std::pair number{0, 0};
  const char* dot = std::from_chars(version.begin(), version.end(), number.first).ptr;
  if (dot != version.end()) std::from_chars(dot + 1, version.end(), number.second);
  return kOldestTorch <= number && number <= kNewestTorch;
}

note::Identity ReadIdentity() {
  note::Identity identity;
  for (const RankVariables& variables : kRankVariables) {
    identity.rank = Number(variables.rank);
    if (!identity.rank) continue;
    identity.world_size = Number(variables.size).value_or(0);
    identity.source = variables.rank;
    break;
  }
  identity.job = Job();
  if (const std::string allocation(Environment("SLURM_JOB_ID")); !allocation.empty()) {
    identity.job_is_allocation = identity.job.empty() && (Environment("MASTER_ADDR").empty() ||
                                                          Environment("MASTER_PORT").empty());
    if (identity.job_is_allocation) identity.job = "slurm-" + allocation;
    // A step of one task may be a shell, in which job follows job.
    if (Number("SLURM_STEP_ID") && Number("SLURM_NTASKS").value_or(1) > 1)
      identity.launch = allocation + "." + std::string(Environment("SLURM_STEP_ID"));
  }
  identity.max_restarts = Number("TORCHELASTIC_MAX_RESTARTS").value_or(0);
  identity.restart_count =
      Number("TORCHELASTIC_RESTART_COUNT").value_or(Number("SLURM_RESTART_COUNT").value_or(0));
  identity.torch_version = TorchVersion();
  JobTitle title =
      ReadJobTitle("/proc/self", [](const char* name) { return std::string(Environment(name)); });
  identity.script = std::move(title.script);
  identity.scheduler_id = std::move(title.scheduler_id);
  return identity;
}

// A Slurm or MPI rank was inherited from the process that spawned this one.
bool ApplySpawnIndex(note::Identity& identity, int64_t index) {
  if (identity.source == "RANK" || identity.source == "spawn") return false;
  identity.rank = static_cast<uint32_t>(index);
  identity.world_size = 0;
  identity.source = "spawn";
  return true;
}

void Announce(Session& session, const note::Identity& identity) {
  auto& known = ProcessLocal<KnownIdentity>(session);
  const std::lock_guard lock(known.mutex);
  known.identity = identity;
  session.Post(identity);
}

void ReportException(const FatalException& exception) {
  Session* session = CurrentSession();
  if (session == nullptr) return;
  if (exception.spawn_index) LearnSpawnIndex(*session, *exception.spawn_index);
  session->Post(note::Exception{exception.type, exception.message, exception.stack});
}

}  // namespace

bool IsLoopback(std::string_view host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

void IntroduceProcess(Session& session) {
  Announce(session, ReadIdentity());
  PostInheritedTest(session);
  WatchFatalExceptions(ReportException);
}

void IntroduceRank(Session& session) {
  note::Identity identity = ReadIdentity();
  if (const auto index = SpawnIndex()) ApplySpawnIndex(identity, *index);
  Announce(session, identity);
  WatchFatalExceptions(ReportException);  // An embedded interpreter starts after arming.

  if (const std::string text = PythonLimitation(); !text.empty()) session.PostLimitation(text);
  if (!identity.torch_version.empty() && !IsTestedTorch(identity.torch_version)) {
    session.PostLimitation("PyTorch " + identity.torch_version +
                           " is not a version that this lockstep knows, so shapes, group names "
                           "and Gloo calls may be missing.");
  }
}

void LearnSpawnIndex(Session& session, int64_t index) {
  auto& known = ProcessLocal<KnownIdentity>(session);
  const std::lock_guard lock(known.mutex);
  if (ApplySpawnIndex(known.identity, index)) session.Post(known.identity);
}

}  // namespace lockstep

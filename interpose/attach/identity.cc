#include "interpose/attach/identity.h"

#include "interpose/sites/python_dicts.h"
#include "interpose/sites/utf8.h"

namespace lockstep::attach {
namespace {

constexpr std::string_view kCommunicationLibraries[] = {
    "libtorch_cpu.so", "libnccl.so",    "librccl.so", "libmpi",
    "xla_extension",   "libjax_common", "_jax.",      "_raylet"};

// Under `srun torchrun` the later ones number the launchers, hence the order.
constexpr std::pair<std::string_view, std::string_view> kPlaceVariables[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMI_ID", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_NTASKS"}};

constexpr std::string_view kMpiRankVariables[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID",
                                                  "PMIX_RANK"};

std::optional<Place> PlaceInJax(const Interpreter& python) {
  const Object state = python.Global("jax._src.distributed", "global_state");
  const auto rank = python.Count(Attribute(python.reader(), state, "process_id"));
  const auto size = python.Count(Attribute(python.reader(), state, "num_processes"));
  return rank && size > 1U ? std::optional(Place{*rank, *size}) : std::nullopt;
}

std::optional<Place> PlaceByLauncher(const Identity& identity, const Interpreter* python) {
  // A Slurm or MPI rank was inherited from the process that spawned this one.
  if (python != nullptr && !identity.variables.contains("RANK")) {
    if (const auto index = python->Count(python->Local(kSpawnWrapper, "i"))) return {{*index, 0}};
  }
  for (const auto& [rank, size] : kPlaceVariables) {
    if (const auto number = ParseNumber(identity.Variable(rank)))
      return {{*number, ParseNumber(identity.Variable(size)).value_or(0)}};
  }
  return std::nullopt;
}

// Hosts may know the master by different names, so only its port counts.
std::string JobOf(const Identity& identity) {
  if (const std::string name = identity.Variable("LOCKSTEP_JOB"); !name.empty()) return name;
  if (const std::string port = identity.Variable("MASTER_PORT"); !port.empty()) {
    const std::string run = identity.Variable("TORCHELASTIC_RUN_ID");
    return (run.empty() || run == "none" ? "" : run + " ") + "on port " + port;
  }
  if (const std::string name = identity.Variable("PMIX_NAMESPACE"); !name.empty()) return name;
  const std::string step = identity.Variable("SLURM_STEP_ID");
  return step.empty() ? "" : "slurm-" + identity.Variable("SLURM_JOB_ID") + "." + step;
}

// Linking one says nothing, so this goes by the plug-ins and modules that using it loads.
std::vector<std::string> UnseenIn(const Target& target, const Identity& identity) {
  const Interpreter* python = target.python.get();
  const Modules& modules = target.modules;
  std::vector<std::string> unseen;
  if (python != nullptr && PlaceInJax(*python) && !modules.Has("libnccl.so"))
    unseen.emplace_back("jax");
  const bool calls_mpi = python != nullptr ? python->Global("mpi4py.MPI", "COMM_WORLD") != 0
                                           : modules.Has("libmpi") && !modules.Has("libtorch_cpu");
  if (calls_mpi && std::ranges::any_of(kMpiRankVariables, [&](std::string_view name) {
        return identity.variables.contains(name);
      })) {
    unseen.emplace_back("mpi");
  }
  if (modules.Has("libucc_cl_")) unseen.emplace_back("ucc");
  if (modules.Has("nvshmem_bootstrap_")) unseen.emplace_back("nvshmem");
  return unseen;
}

}  // namespace

std::string Identity::Variable(std::string_view name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : ValidUtf8(found->second);
}

Identity Identity::Of(const Target& target) {
  const Interpreter* python = target.python.get();
  Identity identity;
  if (python != nullptr) {
    identity.variables = python->Environment();
    identity.joined = PlaceInTorch(*python);
    if (!identity.joined) identity.joined = PlaceInJax(*python);
  }
  identity.variables.merge(InitialVariables(target.pid));
  identity.launched = PlaceByLauncher(identity, python);
  identity.communicates = std::ranges::any_of(
      kCommunicationLibraries, [&](std::string_view name) { return target.modules.Has(name); });
  identity.job = JobOf(identity);
  if (identity.communicates) identity.unseen = UnseenIn(target, identity);
  return identity;
}

}  // namespace lockstep::attach

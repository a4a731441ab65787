#include "interpose/runtime/unseen.h"

#include <dlfcn.h>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/export.h"
#include "interpose/runtime/libraries.h"
#include "interpose/runtime/system.h"

namespace lockstep {
namespace {

constexpr int kMpiFailure = 1;

// A process that no MPI launcher started is a world of one. Frameworks make such worlds merely by
// importing mpi4py.
bool HasMpiPeers() {
  for (const char* size : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (!Environment(size).empty()) return Environment(size) != "1";
  }
  const bool is_launched = !Environment("PMIX_RANK").empty() || !Environment("PMI_ID").empty();
  return is_launched && Environment("SLURM_STEP_NUM_TASKS") != "1";
}

// Python loads its modules with RTLD_LOCAL, and two of them may each bring an MPI.
void* MpiFunctionOf(const void* caller, const char* symbol) {
  void* found = FindIn(RTLD_NEXT, symbol);
  if (void* library = found == nullptr ? LibraryAt(caller) : nullptr) {
    found = FindIn(library, symbol);
    dlclose(library);
  }
  return found != nullptr ? found : FindOriginal(symbol, "libmpi.so");
}

template <typename... Arguments>
int InitialiseMpi(const void* caller, const char* symbol, Arguments... arguments) {
  void* original = MpiFunctionOf(caller, symbol);
  if (original == nullptr) return kMpiFailure;
  if (HasMpiPeers()) NoteUnseen("mpi");
  return reinterpret_cast<int (*)(Arguments...)>(original)(arguments...);
}

}  // namespace

void NoteUnseen(const char* library) {
  if (Session* session = Arm()) session->PostUnseen(library);
}

LOCKSTEP_EXPORT int MPI_Init(int* count, char*** words) {
  return InitialiseMpi(__builtin_return_address(0), "MPI_Init", count, words);
}

LOCKSTEP_EXPORT int MPI_Init_thread(int* count, char*** words, int required, int* provided) {
  return InitialiseMpi(__builtin_return_address(0), "MPI_Init_thread", count, words, required,
                       provided);
}

}  // namespace lockstep

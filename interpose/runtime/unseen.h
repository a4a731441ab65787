// Notices libraries whose collectives no hook sees. Only setting one up counts: PyTorch links
// NVSHMEM, and may link MPI and UCC, whether or not the job uses them.
#pragma once

namespace lockstep {

// Arms the process. `library` is one of the words of the schema's Unseen.
void NoteUnseen(const char* library);

}  // namespace lockstep

// What the errors of Gloo, NCCL and PyTorch's store say of the wait that they end.
#pragma once

#include "collector/sources/logs/run.h"

namespace lockstep::logs {

// From PyTorch's `OpType` or a function of torch.distributed. Empty if it is no one operation.
std::string_view OperationNamed(std::string_view name);

// Empty if the error is the process's own. `type` may be empty.
std::optional<Waited> WaitEndedBy(std::string_view type, std::string_view message);

// For a line that is not the last of a traceback.
void ReadFailureLine(Run& run, const Line& line);
// Takes what a line says of other processes, of a link, and of unequal sizes.
void ReadAccusations(Run& run, const Line& line, Account* speaker);

}  // namespace lockstep::logs

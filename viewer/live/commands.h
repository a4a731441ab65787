#pragma once

#include "collector/session/collect.h"
#include "collector/supervisor/run.h"
#include "viewer/operators/options.h"

namespace lockstep {

struct RunArguments : RunOptions {
  OperatorOptions operators;
  std::optional<Severity> fail_on;
};

struct CollectArguments : CollectOptions {
  OperatorOptions operators;
};

int RunCommand(const RunArguments& arguments);
int CollectCommand(const CollectArguments& arguments);

}  // namespace lockstep

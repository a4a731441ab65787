#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "collector/engine/engine.h"
#include "collector/views/call_stream.h"
#include "collector/views/overview.h"
#include "collector/wording/redactor.h"

namespace lockstep {

// What every format is made from. All but the engine has been through the redactor.
struct Analysis {
  std::unique_ptr<Engine> engine;
  Report report;
  Overview overview;
};

// Reads the traces once. `each_call`, if set, gets every call. Throws InputError as Replay does.
Analysis ReadTraces(const std::vector<std::filesystem::path>& paths, const Settings& settings,
                    Redactor& redactor, const CallStream::Sink& each_call = {});

}  // namespace lockstep

// All that lockstep knows of frameworks' files, exceptions and arguments, as tables.
#pragma once

#include <string_view>

#include "collector/model/secret.h"
#include "collector/model/site.h"

namespace lockstep {

inline constexpr std::string_view kDefaultGroupName = "0";

Frame::Origin OriginOf(const Frame& frame);
bool IsInterpreter(const Frame& native);

// Whether the string only tells a framework how to reduce.
bool IsSetting(const Label& key, const Site& site);

// Whether a loop's variable has a name that is customary for passes over the data.
bool CountsEpochs(const Label& counter);

// The function that a Python thread was started for. Null on the main thread.
const Frame* ThreadEntryOf(const Site& site);
// Whether the call reduces, in one buffer, those of a module's gradients that exist.
bool ReducesExistingGradients(const Site& site);

// "dp" for "mesh_dp". Empty for a description that PyTorch made up.
std::string LabelOfGroup(std::string_view description);

enum class ExceptionMeaning {
  kOwnError,
  kCtrlC,
  kTerminated,  // A launcher's handler for SIGTERM.
  kExit,
  kLostPeer,
  kUnusedParameters,
  kGradientMarkedTwice,
};

ExceptionMeaning MeaningOf(std::string_view type, const Secret& message);

}  // namespace lockstep

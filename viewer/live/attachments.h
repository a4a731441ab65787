#pragma once

#include <memory>
#include <vector>

#include "viewer/live/attachment.h"
#include "viewer/operators/options.h"

namespace lockstep {

// Throws InputError if one cannot be set up.
std::vector<std::unique_ptr<Attachment>> MakeAttachments(const OperatorOptions& options);

}  // namespace lockstep

#pragma once

#include <optional>
#include <string_view>

#include "collector/model/site.h"

namespace lockstep {

// A library whose collectives no source sees.
enum class Unseen { kJax, kMpi, kUcc, kNvshmem, kDeepEp, kSymmetricMemory, kVllm, kSglang };

// The fixed word by which records and the JSON report name it.
std::string_view NameOf(Unseen library);
std::optional<Unseen> UnseenNamed(std::string_view name);

// Some of them make ordinary calls while they are set up, and only then. Importing them says
// nothing, since frameworks import whatever is installed.
std::optional<Unseen> UnseenSetUpIn(const Frame& frame);

}  // namespace lockstep

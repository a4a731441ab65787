#pragma once

#include <cstdio>
#include <string_view>

namespace lockstep {

// One write to stderr, which the job shares.
inline void Say(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace lockstep::console {

// The newest folder in ./lockstep-traces. Throws InputError if there is none.
std::filesystem::path NewestTraceFolder();

// What a folder's `address` file leads to. The folder may be anybody's, so it is not taken at its
// word: an address is followed only if it is this host's and a process here writes this very
// folder.
struct Lead {
  std::optional<std::string> address;
  std::string hint;  // What to type, for a collector on another host.
};
Lead FindCollector(const std::filesystem::path& folder);
// Changes when another collector starts on the folder.
std::filesystem::file_time_type AddressWrittenAt(const std::filesystem::path& folder);

}  // namespace lockstep::console

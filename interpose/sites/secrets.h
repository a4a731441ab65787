// Keeps tokens and passwords out of the records, by the names that they are passed under.
#pragma once

#include <string>
#include <string_view>

namespace lockstep {

// True for "hf_token", "apiKey" or "--db-password", but not for "key", which names most labels.
bool IsSecretName(std::string_view name);

// Joins arguments that each end in a null byte with spaces, and puts *** in place of the secrets:
// "--hf-token X", "wandb.key=X", "https://user:X@host", also within the script of an `sh -c`.
std::string MaskedCommand(std::string_view arguments);

}  // namespace lockstep

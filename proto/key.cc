#include "proto/key.h"

#include <sodium.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "proto/format.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

Key FromHex(const std::string& text, const std::string& origin, const std::string& fix) {
  Key key{};
  size_t length = 0;
  if (sodium_hex2bin(key.data(), key.size(), text.data(), text.size(), " \t\r\n", &length,
                     nullptr) != 0 ||
      length != key.size()) {
    throw InputError(origin + " is not a key of 64 hexadecimal digits; " + fix);
  }
  return key;
}

// Hosts that share a home may all get here at once. link() lets one win, with a whole file.
void CreateKeyFile(const fs::path& path) {
  Key key{};
  if (sodium_init() < 0) throw InputError("no random numbers for a key; set LOCKSTEP_KEY");
  randombytes_buf(key.data(), key.size());
  const std::string text = ToHex(key) + "\n";

  std::error_code shows_below;
  fs::create_directories(path.parent_path(), shows_below);
  std::string draft = path.string() + ".XXXXXX";
  const int file = mkstemp(draft.data());
  const bool made = file >= 0 && write(file, text.data(), text.size()) == std::ssize(text) &&
                    fsync(file) == 0 && (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const std::string reason = std::strerror(errno);
  if (file >= 0) {
    close(file);
    unlink(draft.c_str());
  }
  if (!made) {
    throw InputError("cannot make the key " + path.string() + ": " + reason +
                     "; set LOCKSTEP_KEY to what `lockstep key` prints on another machine");
  }
}

}  // namespace

Key LoadKey() {
  if (const char* given = std::getenv("LOCKSTEP_KEY"); given != nullptr && *given != '\0') {
    return FromHex(given, "LOCKSTEP_KEY", "set it to what `lockstep key` prints without it");
  }
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') {
    throw InputError(
        "HOME is unset, so there is no key; set LOCKSTEP_KEY to what `lockstep key` "
        "prints on another machine");
  }
  const fs::path path = fs::path(home) / ".config/lockstep/key";
  if (access(path.c_str(), F_OK) != 0) CreateKeyFile(path);
  if ((fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) !=
      fs::perms::none) {
    throw InputError("other users may open the key " + path.string() + "; run chmod 600 on it");
  }
  std::string text;
  std::getline(std::ifstream(path), text);
  return FromHex(text, path.string(), "copy it again, or delete it to have a new one made");
}

std::string ToHex(const Key& key) {
  std::array<char, 2 * sizeof key + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), key.data(), key.size());
}

Endpoint Endpoint::At(std::string address, bool insecure) {
  // An abstract socket has no file, and so no permissions.
  const bool is_file = address.starts_with("ipc://") && !address.starts_with("ipc://@");
  return {std::move(address), insecure || is_file ? std::nullopt : std::optional(LoadKey())};
}

}  // namespace lockstep

#include "collector/supervisor/private_dir.h"

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "proto/environment.h"

namespace lockstep {

PrivateDir::PrivateDir() {
  // A socket's whole path has 107 bytes at most, and batch systems make TMPDIR long.
  constexpr size_t kLongestParent = 80;
  for (const std::string& parent :
       std::initializer_list<std::string>{Variable("TMPDIR"), "/tmp", "/dev/shm", "/var/tmp"}) {
    if (!parent.starts_with('/') || parent.size() > kLongestParent ||
        parent.find_first_of(" :") != parent.npos) {
      continue;
    }
    std::string name = std::filesystem::path(parent) / "lockstep-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) continue;
    path_ = name;
    return;
  }
  throw std::system_error(errno, std::generic_category(),
                          "cannot make a folder in TMPDIR, /tmp, /dev/shm or /var/tmp");
}

PrivateDir::~PrivateDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace lockstep

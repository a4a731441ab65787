#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace lockstep {

// Only this user can reach what is in it.
class PrivateDir {
 public:
  PrivateDir() {
    // Not under TMPDIR: batch systems make that longer than a socket's path may be.
    std::string name = "/tmp/lockstep-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot make a folder in /tmp");
    }
    path_ = name;
  }
  PrivateDir(const PrivateDir&) = delete;
  ~PrivateDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep

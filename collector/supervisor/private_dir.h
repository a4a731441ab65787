#pragma once

#include <filesystem>

namespace lockstep {

// A temporary folder that only this user can reach. Its path suits a socket and LD_PRELOAD.
class PrivateDir {
 public:
  // Throws std::system_error if neither TMPDIR nor any of the usual places will do.
  PrivateDir();
  PrivateDir(const PrivateDir&) = delete;
  ~PrivateDir();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep

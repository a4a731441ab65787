#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <utility>

namespace lockstep {

// A file that is appended to for as long as a job runs, on a disk that may fill up meanwhile.
class GrowingFile {
 public:
  // `flags` for open(2), besides those for creating and appending. Throws std::system_error.
  GrowingFile(std::filesystem::path path, int flags);
  GrowingFile(GrowingFile&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~GrowingFile();

  // All or nothing. Throws std::system_error, which names the file.
  void Append(std::string_view bytes);
  // Writes to a deleted file succeed, and are lost.
  bool IsDeleted() const;
  uint64_t Size() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace lockstep

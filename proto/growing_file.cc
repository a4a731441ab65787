#include "proto/growing_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace lockstep {

GrowingFile::GrowingFile(std::filesystem::path path, int flags)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | flags, 0666)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), path_);
}

GrowingFile::~GrowingFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void GrowingFile::Append(std::string_view bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = write(descriptor_, bytes.data() + done, bytes.size() - done);
    if (written >= 0) {
      done += written;
    } else if (const int error = errno; error != EINTR) {
      const off_t start = lseek(descriptor_, 0, SEEK_CUR) - static_cast<off_t>(done);
      // If this fails too, readers pass over the torn end.
      [[maybe_unused]] const bool is_clean = done == 0 || ftruncate(descriptor_, start) == 0;
      throw std::system_error(error, std::generic_category(), path_);
    }
  }
}

bool GrowingFile::IsDeleted() const {
  struct stat status {};
  return fstat(descriptor_, &status) == 0 ? status.st_nlink == 0 : errno == ESTALE;
}

uint64_t GrowingFile::Size() const {
  struct stat status {};
  fstat(descriptor_, &status);
  return status.st_size;
}

}  // namespace lockstep

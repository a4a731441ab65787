#include "collector/sources/dumps/import.h"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <fstream>
#include <future>
#include <mutex>
#include <thread>

#include "collector/sources/common/progress.h"
#include "collector/sources/dumps/bounds.h"
#include "collector/sources/dumps/importer.h"

namespace lockstep {
namespace {

using dumps::Importer;

// Reading a dump takes many times its size in memory, so large ones are read one at a time.
constexpr size_t kMostReaders = 8;
constexpr size_t kMostBytesBesideOthers = dumps::kMaxFileBytes / kMostReaders;

// Appends what there is, up to `size` in all.
void ReadUpTo(std::istream& stream, size_t size, std::string& bytes) {
  const size_t held = bytes.size();
  bytes.resize(std::max(held, size));
  stream.read(bytes.data() + held, static_cast<std::streamsize>(bytes.size() - held));
  bytes.resize(held + stream.gcount());
}

// One thread's memory for reading.
class FileReader {
 public:
  explicit FileReader(Importer& importer) : importer_(importer) {}

  // Empty for a dump of more than `most_bytes` that is within the limit.
  std::optional<Importer::Reading> Read(const std::filesystem::path& path, size_t most_bytes) {
    std::ifstream stream(path, std::ios::binary | std::ios::ate);
    if (!stream) {
      const std::string reason = std::generic_category().message(errno);
      return Importer::PassedOver{path, "cannot be read: " + reason};
    }
    const auto size = static_cast<size_t>(stream.tellg());
    bytes_.clear();
    ReadUpTo(stream.seekg(0), std::min(size, dumps::kHeadBytes), bytes_);
    if (dumps::LooksLikeDump(bytes_)) {
      if (size > dumps::kMaxFileBytes) {
        return Importer::Refused{
            path, fmt::format("is larger than the limit of {} MiB; lower TORCH_FR_BUFFER_SIZE",
                              dumps::kMaxFileBytes >> 20)};
      }
      if (size > most_bytes) return std::nullopt;
      ReadUpTo(stream, size, bytes_);
    }
    return importer_.Read(path, bytes_, document_);
  }

 private:
  Importer& importer_;
  std::string bytes_;
  dumps::Document document_;
};

}  // namespace

void ReadDumps(const std::vector<std::filesystem::path>& files, Importer& importer) {
  Progress progress("reading dumps", files.size());
  std::vector<std::optional<Importer::Reading>> readings(files.size());
  std::atomic<size_t> next = 0;
  std::mutex progress_mutex;
  const auto read_small_files = [&] {
    FileReader reader(importer);
    for (size_t index = next++; index < files.size(); index = next++) {
      readings[index] = reader.Read(files[index], kMostBytesBesideOthers);
      const std::lock_guard lock(progress_mutex);
      if (readings[index]) progress.Advance(1);
    }
  };
  // A share that gets no thread is deferred, and then finds nothing left.
  std::vector<std::future<void>> shares;
  const size_t cores = std::thread::hardware_concurrency();
  while (shares.size() + 1 < std::min({cores, kMostReaders, files.size()}))
    shares.push_back(std::async(std::launch::async | std::launch::deferred, read_small_files));
  read_small_files();
  for (std::future<void>& share : shares) share.get();

  FileReader reader(importer);
  for (size_t index = 0; index < files.size(); ++index) {
    if (!readings[index]) {
      readings[index] = reader.Read(files[index], dumps::kMaxFileBytes);
      progress.Advance(1);
    }
    importer.Add(std::move(*readings[index]));
  }
}

}  // namespace lockstep

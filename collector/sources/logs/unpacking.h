// Streams the files in a plain, gzip or tar file, or a mixture of them.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lockstep::logs {

class ByteStream {
 public:
  // Fills some of the buffer and returns how much. 0 is the end.
  using Source = std::function<size_t(char*, size_t)>;

  explicit ByteStream(Source source) : source_(std::move(source)) {}

  // The next bytes, which stay to be read. There are fewer only at the end.
  std::string_view Peek(size_t size);
  // Fills all of the buffer, unless the stream ends.
  size_t Read(char* buffer, size_t size);

 private:
  Source source_;
  std::string ahead_;
  size_t ahead_used_ = 0;
};

struct Unpacker {
  // Calls `each_file` for the stream or for each file in it, whose name is then "ARCHIVE/MEMBER".
  // Throws InputError, with words that follow the name, past the limits in bounds.h.
  void Unpack(ByteStream& stream, const std::string& name, int depth = 0);

  std::function<void(ByteStream&, const std::string& name, bool is_member)> each_file;
  bool is_cut_off = false;  // What came before the damage has been read.
  uint64_t members = 0;

 private:
  void Inflate(ByteStream& stream, const std::string& name, int depth);
  void Untar(ByteStream& stream, const std::string& name, int depth);

  uint64_t packed_bytes_ = 0;
  uint64_t unpacked_bytes_ = 0;
  int inflating_ = 0;
};

}  // namespace lockstep::logs

#include "collector/sources/logs/unpacking.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/text.h"
#include "proto/format.h"

// NOLINTBEGIN(misc-no-recursion): kMaxNesting limits the depth.
namespace lockstep::logs {
namespace {

constexpr size_t kTarBlock = 512;
constexpr size_t kBufferBytes = 64 << 10;

bool IsTarHeader(std::string_view head) {
  return head.size() >= kTarBlock && head.substr(257, 5) == "ustar";
}

std::string_view TarField(std::string_view header, size_t at, size_t size) {
  return header.substr(at, std::min(size, header.find('\0', at) - at));
}

// Octal, or binary from 8 GiB on.
uint64_t TarSize(std::string_view header) {
  uint64_t size = 0;
  const bool is_binary = (header[124] & 0x80) != 0;
  for (const char byte : is_binary ? header.substr(129, 7) : Trimmed(TarField(header, 124, 12)))
    size = is_binary ? size << 8 | static_cast<uint8_t>(byte) : size << 3 | (byte & 7);
  return size;
}

// False if the stream ends first.
bool SkipBytes(ByteStream& stream, uint64_t count) {
  std::vector<char> buffer(std::min<uint64_t>(count, kBufferBytes));
  while (count > 0) {
    const size_t read = stream.Read(buffer.data(), std::min<uint64_t>(count, buffer.size()));
    if (read == 0) return false;
    count -= read;
  }
  return true;
}

}  // namespace

std::string_view ByteStream::Peek(size_t size) {
  ahead_.erase(0, std::exchange(ahead_used_, 0));
  for (size_t read = 1; read > 0 && ahead_.size() < size;) {
    const size_t held = ahead_.size();
    ahead_.resize(size);
    read = source_(ahead_.data() + held, size - held);
    ahead_.resize(held + read);
  }
  return std::string_view(ahead_).substr(0, size);
}

size_t ByteStream::Read(char* buffer, size_t size) {
  size_t filled = ahead_.copy(buffer, size, ahead_used_);
  ahead_used_ += filled;
  for (size_t read = 1; read > 0 && filled < size; filled += read)
    read = source_(buffer + filled, size - filled);
  return filled;
}

void Unpacker::Unpack(ByteStream& stream, const std::string& name, int depth) {
  const std::string_view head = stream.Peek(kTarBlock);
  const bool is_gzip = head.starts_with("\x1f\x8b\x08");
  if (!is_gzip && !IsTarHeader(head)) return each_file(stream, name, members > 0);
  if (depth == kMaxNesting)
    throw InputError(fmt::format("has archives more than {} deep; unpack it", kMaxNesting));
  is_gzip ? Inflate(stream, name, depth + 1) : Untar(stream, name, depth + 1);
}

void Unpacker::Inflate(ByteStream& stream, const std::string& name, int depth) {
  z_stream state{};
  if (inflateInit2(&state, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&state, inflateEnd);
  const bool is_outermost = inflating_++ == 0;
  std::vector<char> packed(kBufferBytes);
  int status = Z_OK;
  ByteStream inflated([&](char* buffer, size_t size) {
    state.next_out = reinterpret_cast<Bytef*>(buffer);
    state.avail_out = size;
    while (state.avail_out == size && (status == Z_OK || status == Z_STREAM_END)) {
      if (state.avail_in == 0) {
        state.next_in = reinterpret_cast<Bytef*>(packed.data());
        state.avail_in = stream.Read(packed.data(), packed.size());
      }
      if (status == Z_STREAM_END) {
        if (state.avail_in == 0 || *state.next_in != 0x1f) break;
        inflateReset(&state);  // Compressed files may be joined with cat.
      }
      const uInt before = state.avail_in;
      status = inflate(&state, Z_NO_FLUSH);
      if (is_outermost) packed_bytes_ += before - state.avail_in;
      is_cut_off |= status != Z_OK && status != Z_STREAM_END;
    }
    unpacked_bytes_ += size - state.avail_out;
    if (unpacked_bytes_ > kBytesOfAnyExpansion + kMaxExpansion * packed_bytes_) {
      throw InputError(fmt::format(
          "expands to more than the limit of {} times its size; unpack it if you trust it",
          kMaxExpansion));
    }
    return size - state.avail_out;
  });
  Unpack(inflated, name, depth);
  --inflating_;
}

void Unpacker::Untar(ByteStream& stream, const std::string& name, int depth) {
  std::array<char, kTarBlock> block{};
  const std::string_view header(block.data(), block.size());
  std::string long_name;
  while (stream.Read(block.data(), block.size()) == block.size() && IsTarHeader(header)) {
    if (++members > kMaxArchiveMembers) {
      throw InputError(fmt::format(
          "has more than the limit of {} files; unpack it and give the logs", kMaxArchiveMembers));
    }
    const uint64_t size = TarSize(header);
    uint64_t left = size;
    ByteStream member([&](char* buffer, size_t wanted) {
      const size_t read = stream.Read(buffer, std::min<uint64_t>(wanted, left));
      left -= read;
      return read;
    });
    // GNU and POSIX each put a long name in a member of its own, before the file.
    const char type = header[156];
    if (type == 'L' || type == 'x') {
      const std::string_view text = member.Peek(kBufferBytes);
      const std::string_view path = type == 'L' ? text : After(text, " path=");
      long_name = path.substr(0, std::min(path.find('\0'), path.find('\n')));
    } else {
      std::string path = std::exchange(long_name, "");
      const std::string_view folder = header[262] == '\0' ? TarField(header, 345, 155) : "";
      if (path.empty())
        path = fmt::format("{}{}{}", folder, folder.empty() ? "" : "/", TarField(header, 0, 100));
      if (path.starts_with("./")) path.erase(0, 2);
      if (type == '0' || type == '\0') Unpack(member, name + "/" + Kept(path), depth);
    }
    if (!SkipBytes(stream, left + (kTarBlock - size % kTarBlock) % kTarBlock)) break;
  }
  is_cut_off |= header.find_first_not_of('\0') != header.npos;
}

}  // namespace lockstep::logs
// NOLINTEND(misc-no-recursion)

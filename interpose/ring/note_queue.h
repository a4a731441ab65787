#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// One writer and one reader at a time, in shared memory that starts as zeros. Nothing is
// overwritten: a full queue refuses the write. A kill leaves a note whole or absent.
class NoteQueue {
 public:
  static constexpr size_t kBytes = size_t{4} << 20;

  struct Header {
    uint64_t event_place;  // The note comes before the event at this place.
    uint64_t time_ns;
    uint64_t size;
  };

  size_t free_bytes() const { return kBytes - (head_.load() - tail_.load()); }
  bool Push(uint64_t event_place, uint64_t time_ns, std::string_view bytes);

  std::optional<Header> Peek() const;
  std::string Pop(const Header& header);

 private:
  void CopyIn(uint64_t place, const void* data, size_t size);
  void CopyOut(uint64_t place, void* data, size_t size) const;

  std::atomic<uint64_t> head_;
  std::atomic<uint64_t> tail_;
  char bytes_[kBytes];
};

}  // namespace lockstep

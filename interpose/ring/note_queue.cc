#include "interpose/ring/note_queue.h"

#include <algorithm>
#include <cstring>

namespace lockstep {

bool NoteQueue::Push(uint64_t event_place, uint64_t time_ns, std::string_view bytes) {
  const Header header{event_place, time_ns, bytes.size()};
  if (sizeof header + bytes.size() > free_bytes()) return false;
  const uint64_t head = head_.load();
  CopyIn(head, &header, sizeof header);
  CopyIn(head + sizeof header, bytes.data(), bytes.size());
  head_.store(head + sizeof header + bytes.size());
  return true;
}

std::optional<NoteQueue::Header> NoteQueue::Peek() const {
  const uint64_t tail = tail_.load();
  const uint64_t used = head_.load() - tail;
  Header header;
  if (used < sizeof header || used > kBytes) return std::nullopt;
  CopyOut(tail, &header, sizeof header);
  header.size = std::min(header.size, used - sizeof header);
  return header;
}

std::string NoteQueue::Pop(const Header& header) {
  const uint64_t start = tail_.load() + sizeof header;
  std::string bytes(header.size, '\0');
  CopyOut(start, bytes.data(), bytes.size());
  tail_.store(start + bytes.size());
  return bytes;
}

void NoteQueue::CopyIn(uint64_t place, const void* data, size_t size) {
  const size_t before_end = std::min(size, kBytes - place % kBytes);
  std::memcpy(bytes_ + place % kBytes, data, before_end);
  std::memcpy(bytes_, static_cast<const char*>(data) + before_end, size - before_end);
}

void NoteQueue::CopyOut(uint64_t place, void* data, size_t size) const {
  const size_t before_end = std::min(size, kBytes - place % kBytes);
  std::memcpy(data, bytes_ + place % kBytes, before_end);
  std::memcpy(static_cast<char*>(data) + before_end, bytes_, size - before_end);
}

}  // namespace lockstep

#include "interpose/sites/quick_stack.h"

#include <algorithm>
#include <cstring>

#include "interpose/sites/code_object.h"
#include "interpose/sites/frame_walk.h"
#include "interpose/sites/hash.h"
#include "interpose/sites/source_paths.h"

namespace lockstep {
namespace {

constexpr size_t kMaxQuickDepth = 256;
constexpr size_t kMaxQuickFrames = 4;
constexpr size_t kMaxRemembered = 2048;
constexpr uint8_t kFirstOwnerWithoutCode = 3;

// The start of a frame. Its callers often lie just below it, so they come with the same copy.
class FrameCopy {
 public:
  explicit FrameCopy(const PythonLayout& layout)
      : size_(std::max({layout.frame_previous + 8, layout.frame_code + 8, layout.frame_position + 8,
                        layout.frame_owner + 1})) {}

  bool MoveTo(uintptr_t frame) {
    frame_ = frame;
    if (first_ <= frame && frame <= last_) return true;
    first_ = frame - frame % kBlockBytes;
    last_ = frame;
    const size_t size = frame - first_ + size_;
    return size <= sizeof bytes_ && CopyGuarded(first_, bytes_, size) == size;
  }

  template <typename T = uintptr_t>
  T At(int offset) const {
    T value{};
    if (offset >= 0) std::memcpy(&value, bytes_ + (frame_ - first_) + offset, sizeof value);
    return value;
  }

 private:
  static constexpr size_t kBlockBytes = 2048;  // It lies within one page.

  const size_t size_;
  uintptr_t frame_ = 0;
  // Frames from the first address to the last are at hand.
  uintptr_t first_ = 0;
  uintptr_t last_ = 0;
  char bytes_[kBlockBytes + 160];
};

}  // namespace

const QuickStack::Place* QuickStack::PlaceOf(Object code, uintptr_t position) {
  if (const auto known = places_.find({code, position}); known != places_.end())
    return &known->second;
  const CodeObject object(reader_, code);
  const std::optional<int> unit = object.IsValid() ? object.UnitAt(position) : std::nullopt;
  if (!unit) return nullptr;
  Place& place = places_[{code, position}];
  place.frame = {AbsoluteSourcePath(object.File()), object.Function(), object.Line(*unit)};
  place.is_library = !IsUserFile(place.frame.file, reader_.layout().minor);
  place.is_framework = IsFrameworkFile(place.frame.file);
  return &place;
}

QuickStack::Look QuickStack::Take(uintptr_t thread_state) {
  // This also drops what is stale, where code was freed and other code took its address.
  if (places_.size() > kMaxRemembered) places_.clear();
  if (ids_.size() > kMaxRemembered) ids_.clear();
  const PythonLayout& layout = reader_.layout();
  const uintptr_t position_mask = layout.minor >= 11 ? UINTPTR_MAX : UINT32_MAX;
  // The innermost frame of any kind, then of a package, then the user's own few.
  const Place* innermost = nullptr;
  std::vector<const Place*> kept;
  FrameCopy copy(layout);
  uintptr_t frame = TopFrame(reader_, thread_state);
  for (size_t depth = 0; frame != 0 && depth < kMaxQuickDepth && kept.size() < kMaxQuickFrames;
       ++depth) {
    if (!copy.MoveTo(frame)) break;
    frame = copy.At(layout.frame_previous);
    if (copy.At<uint8_t>(layout.frame_owner) >= kFirstOwnerWithoutCode) continue;
    const Place* place = PlaceOf(copy.At(layout.frame_code) & ~kReferenceTags,
                                 copy.At(layout.frame_position) & position_mask);
    if (place == nullptr) continue;
    if (innermost == nullptr) innermost = place;
    if (place->is_library || (place->is_framework && !kept.empty())) continue;
    kept.push_back(place);
  }
  if (innermost == nullptr) return {};
  if (kept.empty()) kept.push_back(innermost);

  uint64_t hash = 0;
  for (const Place* place : kept) hash = MixBytes(Mix(hash, place->frame.line), place->frame.file);
  const auto [entry, is_new] = ids_.try_emplace(hash, last_id_ + 1);
  Look look{entry->second, innermost->is_library};
  if (!is_new) return look;
  ++last_id_;
  for (const Place* place : kept) look.frames.push_back(place->frame);
  return look;
}

// The collector's state moves within the interpreter's between patch releases. From 3.9 to 3.13 it
// has three generations, a pointer to the first, a fourth generation, three counts of as many
// bytes, the flag, and the list `gc.garbage`.
uintptr_t FindCollectingFlag(const Python& python) {
  constexpr size_t kGeneration = 24;
  constexpr size_t kPointerToFlag = 8 + 4 * kGeneration;
  const ObjectReader reader(python, Memory::Guarded());
  const uintptr_t interpreter = python.main_interpreter();
  std::vector<uintptr_t> words(2048);
  words.resize(CopyGuarded(interpreter, words.data(), 8 * words.size()) / 8);
  for (size_t i = 0; i < words.size(); ++i) {
    const uintptr_t pointer = interpreter + 8 * i;
    const uintptr_t flag = pointer + kPointerToFlag;
    if (words[i] == pointer - 3 * kGeneration &&
        reader.TypeOf(reader.memory().Get(flag + 8)) == python.list_type) {
      return flag;
    }
  }
  return 0;
}

}  // namespace lockstep

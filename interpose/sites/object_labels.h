// Labels that are read out of objects: a dict's keys, a module's name, a thread's name.
#pragma once

#include <array>

#include "interpose/sites/stack_description.h"

namespace lockstep {

struct ObjectLabel {
  LabelRole role = LabelRole::kVariable;
  Variable variable;
  uint8_t raw_frame = 0;
  uint8_t name = 0;    // Index into the site's label names.
  bool sorts = false;  // The code does not go by the container's own order.
};

// Finds those that the calling thread's stack has, and adds their names to the description.
std::vector<ObjectLabel> FindObjectLabels(const Python& python, std::span<const RawFrame> frames,
                                          StackDescription& description);

// A label's present text, with a separator between keys. Empty if it cannot be read now. Only
// kRegisteredNames, which a job meets once for each model, allocates.
class ObjectLabelText {
 public:
  static constexpr char kSeparator = '\x1f';

  ObjectLabelText(const Python& python, const RawFrame& frame, const ObjectLabel& label);
  ObjectLabelText(const ObjectLabelText&) = delete;

  std::string_view view() const { return {room_.data(), size_}; }

 private:
  bool Add(const ObjectReader& reader, Object text, std::string_view path = {});
  void ReadKeys(const ObjectReader& reader, Object container, bool sorts);
  bool ReadRegistered(const ObjectReader& reader, Object module, std::string_view table,
                      const std::string& path);
  void ReadThreadName(const ObjectReader& reader, Object thread);

  std::array<char, 2048> small_;
  std::vector<char> large_;
  std::span<char> room_ = small_;
  size_t size_ = 0;
  size_t modules_seen_ = 0;
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::dumps {

// The plain data of a pickle or of JSON. Values refer to each other by id, so one that a pickle
// repeats is stored once. Throws InputError past the limits of bounds.h.
class Document {
 public:
  using Id = uint32_t;
  enum class Type : uint8_t { kNull, kFlag, kInteger, kFraction, kText, kList, kMap };

  // Empties it for a file of this size, and keeps its memory.
  void Reset(size_t file_bytes);

  Id Add(Type type, int64_t number = 0);
  Id AddReal(double number);
  // The text must outlive the document's use, unless it is copied.
  Id AddText(std::string_view text);
  Id CopyText(std::string_view text);
  // A map's items are its keys and values in turn.
  void Append(Id container, std::span<const Id> items);

  size_t size() const { return values_.size(); }
  Type TypeOf(Id id) const { return values_[id].type; }
  bool IsContainer(Id id) const { return TypeOf(id) >= Type::kList; }
  size_t CountOf(Id container) const { return values_[container].size; }
  bool IsTrue(Id flag) const { return values_[flag].number != 0; }
  int64_t NumberOf(Id integer) const { return values_[integer].number; }
  // Also of digits in a string, as PyTorch's JSON has them in places.
  std::optional<int64_t> IntegerOf(Id id);
  // Empty for any other type.
  std::string_view TextOf(Id id);

  template <typename Visit>
  void ForEachItem(Id list, Visit visit) {
    const Value& value = values_[list];
    Charge(value.size);
    for (uint32_t i = 0, link = value.links.first; i < value.size; ++i, link = links_[link].next) {
      visit(links_[link].item);
    }
  }

  template <typename Visit>
  void ForEachField(Id map, Visit visit) {
    const Value& value = values_[map];
    Charge(value.size);
    for (uint32_t i = 1, link = value.links.first; i < value.size; i += 2) {
      const Link& second = links_[links_[link].next];
      visit(links_[link].item, second.item);
      link = second.next;
    }
  }

  Id root = 0;
  bool cut_off = false;  // Then the last item of each container on the way down may be partial.

 private:
  struct Ends {
    uint32_t first;
    uint32_t last;
  };
  struct Value {
    Type type;
    uint8_t depth;
    uint32_t size;
    union {
      int64_t number;
      const char* text;
      Ends links;
    };
  };
  struct Link {
    Id item;
    uint32_t next;
  };

  void Charge(size_t reads) {
    if (reads > reads_left_) RefuseRepeats();
    reads_left_ -= reads;
  }
  [[noreturn]] static void RefuseRepeats();

  std::vector<Value> values_;
  std::vector<Link> links_;
  std::string copied_;
  size_t file_bytes_ = 0;
  size_t reads_left_ = 0;
};

[[noreturn]] void RefuseNesting();
[[noreturn]] void RefuseValues();

// Each throws InputError with what is wrong, as a phrase that follows the file's name. A file that
// is merely cut off gives what it has.
void ParsePickle(std::string_view bytes, Document& document);
void ParseJson(std::string_view bytes, Document& document);

}  // namespace lockstep::dumps

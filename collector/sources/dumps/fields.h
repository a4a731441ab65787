#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "collector/sources/dumps/document.h"

namespace lockstep::dumps {

// The keys that are read, at any level of a dump. fields.cc spells them, in this order.
enum class Field : uint8_t {
  kVersion,
  kEntries,
  kConfig,
  kStatus,
  kDumpError,
  kDescription,
  kRanks,
  kEnqueued,
  kCompleted,
  kRecord,
  kGroupId,
  kGroup,
  kCollectiveSeq,
  kOldSeq,
  kMessageSeq,
  kOperationId,
  kOperation,
  kInputSizes,
  kInputDtypes,
  kOutputSizes,
  kOutputDtypes,
  kFrames,
  kThreadId,
  kThreadName,
  kState,
  kRetired,
  kTimeout,
  kCreated,
  kOldCreated,
  kCompletedAt,
  kName,
  kFileName,
  kLine,
  kOther,
};

// The known fields of one map. A getter throws InputError if its field has another type, or is
// absent and has no default.
class Fields {
 public:
  using Id = Document::Id;

  // `meanings` remembers what each of the document's strings means as a key. It starts empty.
  Fields(Document& document, Id map, std::vector<uint8_t>& meanings);

  bool Has(Field field) const { return document_.TypeOf((*this)[field]) != Document::Type::kNull; }
  Id operator[](Field field) const { return values_[static_cast<size_t>(field)]; }
  Field last() const { return last_; }
  void Forget(Field field) { values_[static_cast<size_t>(field)] = 0; }

  Id Get(Field field, Document::Type type) const;
  std::string_view Text(Field field) const;
  int64_t Count(Field field) const;  // Not negative.
  int64_t Integer(Field field, int64_t otherwise) const;

  [[noreturn]] static void Refuse(Field field, std::string_view fault);

 private:
  Document& document_;
  std::array<Id, static_cast<size_t>(Field::kOther) + 1> values_{};
  Field last_ = Field::kOther;
};

}  // namespace lockstep::dumps

#include "collector/sources/dumps/fields.h"

#include <fmt/core.h>

#include <algorithm>

#include "proto/format.h"

namespace lockstep::dumps {
namespace {

constexpr std::string_view kSpellings[] = {
    "version",
    "entries",
    "pg_config",
    "pg_status",
    "dump_error",
    "desc",
    "ranks",
    "last_enqueued_collective",
    "last_completed_collective",
    "record_id",
    "pg_id",
    "process_group",
    "collective_seq_id",
    "seq_id",
    "p2p_seq_id",
    "op_id",
    "profiling_name",
    "input_sizes",
    "input_dtypes",
    "output_sizes",
    "output_dtypes",
    "frames",
    "thread_id",
    "thread_name",
    "state",
    "retired",
    "timeout_ms",
    "time_created_ns",
    "time_created_us",
    "time_discovered_completed_ns",
    "name",
    "filename",
    "line",
};
static_assert(std::size(kSpellings) == static_cast<size_t>(Field::kOther));

constexpr uint8_t kNotLookedUp = UINT8_MAX;

}  // namespace

Fields::Fields(Document& document, Id map, std::vector<uint8_t>& meanings) : document_(document) {
  if (document.TypeOf(map) != Document::Type::kMap) {
    throw InputError(
        "has a plain value where PyTorch writes a record; give the file as it was "
        "written");
  }
  meanings.resize(document.size(), kNotLookedUp);
  document.ForEachField(map, [&](Id key, Id value) {
    uint8_t& meaning = meanings[key];
    if (meaning == kNotLookedUp) {
      meaning = std::ranges::find(kSpellings, document.TextOf(key)) - std::begin(kSpellings);
    }
    last_ = static_cast<Field>(meaning);
    if (values_[meaning] != 0 && last_ != Field::kOther) Refuse(last_, "twice");
    values_[meaning] = value;
  });
}

void Fields::Refuse(Field field, std::string_view fault) {
  throw InputError(fmt::format("has '{}' {}; give the file as PyTorch wrote it",
                               kSpellings[static_cast<size_t>(field)], fault));
}

Fields::Id Fields::Get(Field field, Document::Type type) const {
  const Id id = (*this)[field];
  if (document_.TypeOf(id) != type) Refuse(field, Has(field) ? "of the wrong type" : "missing");
  return id;
}

std::string_view Fields::Text(Field field) const {
  return document_.TextOf(Get(field, Document::Type::kText));
}

int64_t Fields::Count(Field field) const {
  const int64_t count = Integer(field, -1);
  if (count < 0) Refuse(field, Has(field) ? "below zero" : "missing");
  return count;
}

int64_t Fields::Integer(Field field, int64_t otherwise) const {
  // Keeps sums of two from overflowing.
  constexpr int64_t kLargest = INT64_MAX / 2;
  if (!Has(field)) return otherwise;
  const std::optional<int64_t> number = document_.IntegerOf((*this)[field]);
  if (!number || *number > kLargest || *number < -kLargest)
    Refuse(field, "out of range, or not a whole number");
  return *number;
}

}  // namespace lockstep::dumps

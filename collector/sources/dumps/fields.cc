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
static_assert(std::size(kSpellings) < 64);

constexpr uint8_t kNotLookedUp = UINT8_MAX;

[[gnu::noinline]] uint8_t MeaningOf(std::string_view key) {
  return std::ranges::find(kSpellings, key) - std::begin(kSpellings);
}

}  // namespace

Fields::Fields(Document& document, Id map, std::vector<uint8_t>& meanings) : document_(document) {
  if (document.TypeOf(map) != Document::Type::kMap) {
    throw InputError(
        "has a plain value where PyTorch writes a record; give the file as it was "
        "written");
  }
  meanings.resize(document.size(), kNotLookedUp);
  uint8_t* const known = meanings.data();
  Field last = Field::kOther;
  uint64_t seen = 0;
  document.ForEachField(map, [&](Id key, Id value) {
    if (known[key] == kNotLookedUp) known[key] = MeaningOf(document.TextOf(key));
    const uint8_t meaning = known[key];
    last = static_cast<Field>(meaning);
    if ((seen >> meaning & 1) != 0 && last != Field::kOther) Refuse(last, "twice");
    seen |= uint64_t{1} << meaning;
    values_[meaning] = value;
  });
  last_ = last;
}

[[gnu::noinline]] void Fields::Refuse(Field field, std::string_view fault) {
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
  const Id id = (*this)[field];
  const int64_t number = document_.TypeOf(id) == Document::Type::kInteger
                             ? document_.NumberOf(id)
                             : document_.IntegerOf(id).value_or(INT64_MAX);
  if (number > kLargest || number < -kLargest) Refuse(field, "out of range, or not a whole number");
  return number;
}

}  // namespace lockstep::dumps

// The names that the numbers in vocabulary.h stand for.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "interpose/ring/vocabulary.h"

namespace lockstep {

struct DtypeName {
  const char* name;
  uint32_t bytes;
};

inline constexpr DtypeName kTorchDtypes[] = {{"uint8", 1},           {"int8", 1},
                                             {"int16", 2},           {"int32", 4},
                                             {"int64", 8},           {"float16", 2},
                                             {"float32", 4},         {"float64", 8},
                                             {"complex32", 4},       {"complex64", 8},
                                             {"complex128", 16},     {"bool", 1},
                                             {"qint8", 1},           {"quint8", 1},
                                             {"qint32", 4},          {"bfloat16", 2},
                                             {"quint4x2", 1},        {"quint2x4", 1},
                                             {"bits1x8", 1},         {"bits2x4", 1},
                                             {"bits4x2", 1},         {"bits8", 1},
                                             {"bits16", 2},          {"float8_e5m2", 1},
                                             {"float8_e4m3fn", 1},   {"float8_e5m2fnuz", 1},
                                             {"float8_e4m3fnuz", 1}, {"uint16", 2},
                                             {"uint32", 4},          {"uint64", 8}};
inline constexpr DtypeName kNcclDtypes[] = {
    {"int8", 1},    {"uint8", 1},    {"int32", 4},         {"uint32", 4},
    {"int64", 8},   {"uint64", 8},   {"float16", 2},       {"float32", 4},
    {"float64", 8}, {"bfloat16", 2}, {"float8_e4m3fn", 1}, {"float8_e5m2", 1}};
inline constexpr const char* kReductions[] = {"sum",  "avg", "product", "min",       "max",
                                              "band", "bor", "bxor",    "premul_sum"};
#define LOCKSTEP_NAME(id, name) name,
inline constexpr const char* kOperations[] = {LOCKSTEP_OPERATIONS(LOCKSTEP_NAME)};
#undef LOCKSTEP_NAME

template <typename Enum>
const char* NameOf(Enum value, std::span<const char* const> names) {
  return static_cast<size_t>(value) < names.size() ? names[static_cast<size_t>(value)] : "";
}

// The name and the bytes of an element. Empty and 0 where they are unknown.
inline std::pair<std::string, uint32_t> SpellDtype(Dtype dtype) {
  if (dtype == Dtype::kNone) return {};
  const bool is_nccl = dtype >= Dtype::kFirstNccl;
  const size_t number = static_cast<size_t>(dtype) % static_cast<size_t>(Dtype::kFirstNccl);
  const auto known = is_nccl ? std::span<const DtypeName>(kNcclDtypes) : kTorchDtypes;
  if (number < known.size()) return {known[number].name, known[number].bytes};
  return {(is_nccl ? "nccl_type_" : "torch_type_") + std::to_string(number), 0};
}

}  // namespace lockstep

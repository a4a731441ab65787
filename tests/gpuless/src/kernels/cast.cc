// Copies between contiguous tensors of different types.
#include <array>
#include <cstdint>

#include "kernels/family.h"

namespace gpuless {
namespace {

// c10::ScalarType.
enum class Type : int8_t { kByte, kChar, kShort, kInt, kLong, kFloat = 6, kDouble, kBool = 11 };

// Calls visitor(T{}), unless the type is not listed here.
template <class Visitor>
void visit(Type type, Visitor visitor) {
  if (type == Type::kByte) visitor(uint8_t{});
  if (type == Type::kChar) visitor(int8_t{});
  if (type == Type::kShort) visitor(int16_t{});
  if (type == Type::kInt) visitor(int32_t{});
  if (type == Type::kLong) visitor(int64_t{});
  if (type == Type::kFloat) visitor(float{});
  if (type == Type::kDouble) visitor(double{});
  if (type == Type::kBool) visitor(bool{});
}

using Tensors = std::array<char*, 2>;  // Output, input.

template <class From, class To>
void convert(const Tensors& data, size_t count) {
  auto* output = reinterpret_cast<To*>(data[0]);
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
  for (size_t i = 0; i < count; ++i) output[i] = To(load<From>(data[1] + i * sizeof(From)));
}

// Both kinds of kernel start with (count, functor, tensors).
template <class Convert>
CUresult cast(const Launch& launch, Convert convert) {
  const size_t count = argument<int>(launch, 0);
  const auto data = argument<Tensors>(launch, 2);
  if (!is_allocated(data[0]) || !is_allocated(data[1])) return unknown_layout("cast");
  return run(launch, [=] { convert(data, count); });
}

// Common pairs of types have a kernel of their own.
template <class From, class To>
CUresult cast_named_types(const Launch& launch) {
  return cast(launch, convert<From, To>);
}

// The rest go on with (input offsets, output offsets, input type, output type).
CUresult cast_any_types(const Launch& launch) {
  const Type from = argument<Type>(launch, 5);
  const Type to = argument<Type>(launch, 6);
  return cast(launch, [=](const Tensors& data, size_t count) {
    visit(from, [&]<class From>(From) {
      visit(to, [&]<class To>(To) { convert<From, To>(data, count); });
    });
  });
}

}  // namespace

Launcher find_cast(const KernelName& name) {
  if (name.has("::unrolled_elementwise_kernel<") && name.has("direct_copy_kernel_cuda") &&
      name.has("LoadWithCast<1>")) {
    return cast_any_types;
  }
  if (!is_contiguous_without_cast(name)) return nullptr;
  return find_by_type([&]<class From>(From, const std::string& from) {
    return find_by_type([&]<class To>(To, const std::string& to) -> Launcher {
      const bool matches = name.has("converting_copy_kernel_cuda<" + from + ", " + to + ">");
      return matches ? cast_named_types<From, To> : nullptr;
    });
  });
}

}  // namespace gpuless

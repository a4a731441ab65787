// Fills, sums, products and comparisons of contiguous tensors. Each functor has the layout of
// PyTorch's, so that it can be copied from the kernel's arguments.
#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/family.h"

namespace gpuless {
namespace {

// The kernels take (element count, functor, {output, inputs...}).
template <class Functor, class T, size_t Inputs>
CUresult elementwise(const Launch& launch) {
  const size_t count = argument<int>(launch, 0);
  const auto functor = argument<Functor>(launch, 1);
  const auto data = argument<std::array<char*, Inputs + 1>>(launch, 2);
  if (!std::all_of(data.begin(), data.end(), is_allocated)) return unknown_layout("elementwise");
  return run(launch, [=] {
    auto* output = reinterpret_cast<decltype(functor(T{}, T{}))*>(data[0]);
    for (size_t i = 0; i < count; ++i) {
      std::array<T, 2> in{};
      for (size_t k = 0; k < Inputs; ++k) in[k] = load<T>(data[k + 1] + i * sizeof(T));
      output[i] = functor(in[0], in[1]);
    }
  });
}

template <class Word>
struct Fill {
  Word value;
  Word operator()(Word, Word) const { return value; }
};

template <class Word>
constexpr Launcher kFill = elementwise<Fill<Word>, Word, 0>;

template <class T>
struct Order {
  enum { kAtLeast, kAbove, kAtMost, kBelow } order;
  bool operator()(T a, T b) const {
    if (order == kAtLeast) return a >= b;
    if (order == kAbove) return a > b;
    return order == kAtMost ? a <= b : a < b;
  }
};

template <class T>
struct Equality {
  enum { kEqual, kUnequal } test;
  bool operator()(T a, T b) const { return (a == b) == (test == kEqual); }
};

template <class T>
struct Add {
  T alpha;
  T operator()(T a, T b) const { return T(Wrapping<T>(a) + Wrapping<T>(alpha) * Wrapping<T>(b)); }
};

template <class T>
struct AddScalar {
  T scalar;
  Add<T> add;
  T operator()(T a, T) const { return add(a, scalar); }
};

template <class T>
struct Multiply {
  T operator()(T a, T b) const { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
};

template <class Functor, class T>
struct WithScalar {
  Functor functor;
  T scalar;
  auto operator()(T a, T) const { return functor(a, scalar); }
};

Launcher find_fill(const KernelName& name) {
  constexpr std::array<std::pair<const char*, Launcher>, 10> kFills = {{
      {"FillFunctor<bool>", kFill<uint8_t>},
      {"FillFunctor<signed char>", kFill<uint8_t>},
      {"FillFunctor<unsigned char>", kFill<uint8_t>},
      {"FillFunctor<short>", kFill<uint16_t>},
      {"FillFunctor<c10::Half>", kFill<uint16_t>},
      {"FillFunctor<c10::BFloat16>", kFill<uint16_t>},
      {"FillFunctor<int>", kFill<uint32_t>},
      {"FillFunctor<float>", kFill<uint32_t>},
      {"FillFunctor<long>", kFill<uint64_t>},
      {"FillFunctor<double>", kFill<uint64_t>},
  }};
  for (const auto& [functor, launcher] : kFills) {
    if (name.has(functor)) return launcher;
  }
  return nullptr;
}

template <class Functor, class T>
Launcher binary_or_with_scalar(const KernelName& name) {
  if (name.has("std::array<char*, 3ul>")) return elementwise<Functor, T, 2>;
  return elementwise<WithScalar<Functor, T>, T, 1>;
}

}  // namespace

Launcher find_elementwise(const KernelName& name) {
  if (!is_contiguous_without_cast(name)) return nullptr;
  if (name.has("FillFunctor<")) return find_fill(name);
  return find_by_type([&]<class T>(T, const std::string& type) -> Launcher {
    const auto uses = [&](const char* functor) { return name.has(functor + ("<" + type + ">")); };
    if (uses("CUDAFunctor_add")) return elementwise<Add<T>, T, 2>;
    if (uses("CUDAFunctorOnSelf_add")) return elementwise<AddScalar<T>, T, 1>;
    if (uses("::MulFunctor")) return binary_or_with_scalar<Multiply<T>, T>(name);
    if (uses("::CompareFunctor") || uses("::compare_scalar_kernel")) {
      return binary_or_with_scalar<Order<T>, T>(name);
    }
    if (uses("::CompareEqFunctor")) return binary_or_with_scalar<Equality<T>, T>(name);
    return nullptr;
  });
}

}  // namespace gpuless

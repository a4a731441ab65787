// Structures as bytes, with no field names or versions. The shim uses it, so it needs no library.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// Each structure's fields are listed once, for both directions.
#define LOCKSTEP_FIELDS(Type, ...)                   \
  template <typename T>                              \
  requires std::is_same_v<std::remove_cv_t<T>, Type> \
  auto Fields(PlainCodec, T& value) {                \
    auto& [__VA_ARGS__] = value;                     \
    return std::tie(__VA_ARGS__);                    \
  }

namespace lockstep {

// Lets lookup find the lists of fields that come after this header.
struct PlainCodec {};

class PlainEncoder {
 public:
  std::string Take() { return std::move(bytes_); }

  template <typename T>
  void Put(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      std::apply([this](const auto&... field) { (this->Put(field), ...); },
                 Fields(PlainCodec{}, value));
    }
  }
  void Put(const std::string& text) {
    Put(static_cast<uint32_t>(text.size()));
    bytes_ += text;
  }
  template <typename T>
  void Put(const std::vector<T>& items) {
    Put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) Put(item);
  }
  template <typename T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }
  template <typename... T>
  void Put(const std::variant<T...>& value) {
    Put(static_cast<uint32_t>(value.index()));
    std::visit([this](const auto& alternative) { this->Put(alternative); }, value);
  }

 private:
  std::string bytes_;
};

// The bytes may have been scribbled on, so every length is checked.
class PlainDecoder {
 public:
  explicit PlainDecoder(std::string_view bytes) : rest_(bytes) {}
  bool whole() const { return ok_ && rest_.empty(); }

  template <typename T>
  void Get(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      const std::string_view bytes = Take(sizeof value);
      if (ok_) std::memcpy(&value, bytes.data(), sizeof value);
    } else {
      std::apply([this](auto&... field) { (this->Get(field), ...); }, Fields(PlainCodec{}, value));
    }
  }
  void Get(bool& value) { value = Next<uint8_t>() != 0; }
  void Get(std::string& text) { text = Take(Next<uint32_t>()); }
  template <typename T>
  void Get(std::vector<T>& items) {
    for (uint32_t left = Next<uint32_t>(); left > 0 && ok_; --left) Get(items.emplace_back());
  }
  template <typename T>
  void Get(std::optional<T>& value) {
    if (Next<bool>()) Get(value.emplace());
  }
  template <typename... T>
  void Get(std::variant<T...>& value) {
    const uint32_t wanted = Next<uint32_t>();
    uint32_t index = 0;
    ((index++ == wanted ? Get(value.template emplace<T>()) : void()), ...);
    ok_ = ok_ && wanted < index;
  }

 private:
  template <typename T>
  T Next() {
    T value{};
    Get(value);
    return value;
  }

  std::string_view Take(size_t size) {
    ok_ = ok_ && size <= rest_.size();
    const std::string_view taken = rest_.substr(0, ok_ ? size : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace lockstep

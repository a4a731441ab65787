#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>

namespace lockstep {

template <typename T>
class InternPool;

// A handle to a value that is stored once, so that equal values compare by address. It is half the
// size of a shared_ptr and not atomic: the model holds millions of them, on one thread.
template <typename T>
class Interned {
 public:
  Interned() = default;
  Interned(const Interned& other) : Interned(other.node_) {}
  Interned(Interned&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Interned& operator=(Interned other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Interned() {
    if (node_ != nullptr) --node_->handles;
  }

  const T& operator*() const { return node_->value; }
  const T* operator->() const { return &node_->value; }
  const T* get() const { return node_ == nullptr ? nullptr : &node_->value; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Interned&) const = default;

 private:
  friend class InternPool<T>;
  struct Node {
    size_t handles;
    T value;
  };

  explicit Interned(Node* node) : node_(node) {
    if (node_ != nullptr) ++node_->handles;
  }

  Node* node_ = nullptr;
};

// Must outlive its handles. Values without one are dropped whenever the pool has doubled.
template <typename T>
class InternPool {
 public:
  template <typename Make>
  Interned<T> Get(const std::string& key, Make make) {
    auto found = nodes_.find(key);
    if (found == nodes_.end()) {
      if (nodes_.size() >= sweep_at_) Sweep();
      found = nodes_.emplace(key, typename Interned<T>::Node{0, make()}).first;
    }
    return Interned<T>(&found->second);
  }

  size_t size() const { return nodes_.size(); }

 private:
  static constexpr size_t kFirstSweep = 1024;

  void Sweep() {
    std::erase_if(nodes_, [](const auto& entry) { return entry.second.handles == 0; });
    sweep_at_ = std::max(kFirstSweep, 2 * nodes_.size());
  }

  std::unordered_map<std::string, typename Interned<T>::Node> nodes_;
  size_t sweep_at_ = kFirstSweep;
};

}  // namespace lockstep

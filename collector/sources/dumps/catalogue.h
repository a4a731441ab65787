#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "collector/model/call.h"

namespace lockstep::dumps {

// What an entry says of its call, apart from its group and its progress.
struct Operation {
  enum class Role { kCollective, kSend, kReceive, kEndOfBatch };

  Role role = Role::kCollective;
  std::string backend;
  std::optional<Rank> own;  // For a message: ranks within the group.
  std::optional<Rank> peer;
  CallSpec spec;  // Without its site.
  uint32_t site = 0;

  bool is_message() const { return role == Role::kSend || role == Role::kReceive; }
  bool is_unknown() const { return spec.signature.operation.empty(); }
  bool on_device() const { return backend != "gloo" && backend != "mpi"; }
};

// Stores each value once, under a key that the caller makes. Several threads may use it, so the
// order of its ids means nothing.
template <typename Value>
class Table {
 public:
  template <typename Make>
  uint32_t Find(const std::string& key, Make make) {
    const std::lock_guard lock(mutex_);
    if (const auto found = ids_.find(key); found != ids_.end()) return found->second;
    const uint32_t id = ids_.size();
    if (std::has_single_bit(id + 1)) shelves_[ShelfOf(id)].resize(id + 1);
    const_cast<Value&>((*this)[id]) = make();
    return ids_[key] = id;
  }
  const Value& operator[](uint32_t id) const {
    return shelves_[ShelfOf(id)][id + 1 - std::bit_floor(id + 1)];
  }

 private:
  static size_t ShelfOf(uint32_t id) { return std::bit_width(id + 1) - 1; }

  std::mutex mutex_;
  std::unordered_map<std::string, uint32_t> ids_;
  // Each is twice as long as the last, so that no value moves while another thread reads it.
  std::array<std::vector<Value>, 32> shelves_;
};

// What the dumps of a job repeat, from call to call and from rank to rank.
struct Catalogue {
  Table<Frame> frames;
  Table<std::vector<uint32_t>> sites;
  Table<Operation> operations;
  Table<Ranks> members;
};

struct Tensors {
  std::vector<uint64_t> elements;  // Of each.
  std::vector<uint64_t> first_shape;
  std::string_view first_dtype;
};

// From a `profiling_name` such as "nccl:send 3->2".
Operation DescribeOperation(std::string_view name, const Tensors& inputs, const Tensors& outputs);

// As much of `text` as is kept. Throws InputError unless it is UTF-8.
std::string KeptText(std::string_view text);

}  // namespace lockstep::dumps

#pragma once

#include <cstdint>
#include <deque>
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

// Stores each value once, under a key that the caller makes.
template <typename Value>
class Table {
 public:
  template <typename Make>
  uint32_t Find(const std::string& key, Make make) {
    if (const auto found = ids_.find(key); found != ids_.end()) return found->second;
    values_.push_back(make());
    return ids_[key] = values_.size() - 1;
  }
  const Value& operator[](uint32_t id) const { return values_[id]; }

 private:
  std::unordered_map<std::string, uint32_t> ids_;
  std::deque<Value> values_;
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

// What passes between a rank under --guard and those who judge its calls: see docs/guard.md. The
// shim uses it, so it needs no library.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "proto/plain_codec.h"

namespace lockstep {
namespace guard {

// Nodes with different versions do not speak. Raise it with any change to this file.
inline constexpr uint32_t kVersion = 1;
inline constexpr size_t kMaxFrameBytes = size_t{1} << 20;
inline constexpr const char* kSocketVariable = "LOCKSTEP_GUARD_SOCKET";

// The path of a node's socket, given its collector's "ipc://" address.
inline std::string SocketBeside(const std::string& address) {
  return address.substr(0, address.rfind('/') + 1).substr(std::string_view("ipc://").size()) +
         "guard";
}

struct Join {
  uint64_t group = 0;  // Equal on all members.
  std::string host;    // Of the group's store. Empty where that tells nothing.
  std::string name;
  uint32_t rank = 0;
  uint32_t size = 0;
  uint32_t global_rank = 0;
  bool strict = false;
};

struct Key {
  uint64_t source = 0;  // Names the variable, equally on all ranks.
  std::string name;
  std::string text;
  bool names_tensor =
      false;                // It was read from what the tensor is made of, and is no mere variable.
  bool is_context = false;  // It belongs to code around a model, and not to this call.
};

// A member's next collective. Whatever is empty is unknown.
struct Statement {
  std::string operation;
  std::string shown_as;  // By PyTorch.
  std::optional<uint64_t> count;
  std::string dtype;
  uint32_t element_bytes = 0;
  std::string reduction;
  std::optional<uint32_t> root;
  std::vector<uint64_t> exchange;  // Elements for each member, and then from each.

  std::string where;
  std::vector<uint64_t> lines;  // Hashes of the job's own frames, innermost first.
  std::vector<Key> keys;        // Innermost first.
  std::string step;             // The outermost counter, as in "step=7".

  // The member's calls on this group that are launched or dropped together with this one.
  uint32_t launched_before = 0;
  uint32_t launched_after = 0;
  // Counts of what the member has done that could stand in for another member's collectives.
  uint64_t messages = 0;
  uint64_t unstated = 0;
};

// The member would like to launch its call without a verdict.
struct Impatience {
  uint64_t position = 0;
};

// The member has dropped its calls from here on, though its peers may have launched theirs.
struct Withdrawal {
  uint64_t from = 0;
  std::string explanation;
};

struct Leave {
  bool unused = false;
};

struct Request {
  uint64_t member = 0;  // Unique on its connection.
  std::variant<Join, Statement, Impatience, Withdrawal, Leave> body;
};

enum class Reason : uint8_t { kArguments, kKey, kLine };  // Numbered as in the schema.

struct Reply {
  enum class Kind : uint8_t {
    kAgreed,
    kGoAhead,    // A member that is still absent will not launch without a verdict.
    kRefused,    // By all members, so they are still in step.
    kBroken,     // As is every call from `broken_from` on, some of which may have been launched.
    kUnguarded,  // From now on.
    kAlive,      // Between nodes, and for no member.
  };

  uint64_t member = 0;
  Kind kind = Kind::kAlive;
  uint64_t position = 0;
  uint64_t broken_from = 0;
  std::optional<Reason> reason;  // Set if the members disagree at `position`.
  std::string key_name;
  std::string text;
};

}  // namespace guard

LOCKSTEP_FIELDS(guard::Join, group, host, name, rank, size, global_rank, strict)
LOCKSTEP_FIELDS(guard::Key, source, name, text, names_tensor, is_context)
LOCKSTEP_FIELDS(guard::Statement, operation, shown_as, count, dtype, element_bytes, reduction, root,
                exchange, where, lines, keys, step, launched_before, launched_after, messages,
                unstated)
LOCKSTEP_FIELDS(guard::Impatience, position)
LOCKSTEP_FIELDS(guard::Withdrawal, from, explanation)
LOCKSTEP_FIELDS(guard::Leave, unused)
LOCKSTEP_FIELDS(guard::Request, member, body)
LOCKSTEP_FIELDS(guard::Reply, member, kind, position, broken_from, reason, key_name, text)

namespace guard {

template <typename Message>
void AppendFrame(const Message& message, std::string& stream) {
  PlainEncoder body;
  body.Put(message);
  PlainEncoder frame;
  frame.Put(body.Take());
  stream += frame.Take();
}

// Hands over the whole messages at the front of `stream`, and removes them. False for garbage.
template <typename Message, typename Take>
bool TakeFrames(std::string& stream, const Take& take) {
  std::string_view rest = stream;
  for (uint32_t size = 0; rest.size() >= sizeof size; rest.remove_prefix(sizeof size + size)) {
    std::memcpy(&size, rest.data(), sizeof size);
    if (size > kMaxFrameBytes) return false;
    if (rest.size() - sizeof size < size) break;
    PlainDecoder decoder(rest.substr(sizeof size, size));
    Message message;
    decoder.Get(message);
    if (!decoder.whole()) return false;
    take(std::move(message));
  }
  stream.erase(0, stream.size() - rest.size());
  return true;
}

}  // namespace guard
}  // namespace lockstep

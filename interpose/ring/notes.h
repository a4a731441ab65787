// What the note queue carries: the rare records that an overrun must not lose.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "interpose/ring/vocabulary.h"
#include "interpose/sites/call_site.h"
#include "interpose/sites/stack.h"
#include "interpose/sites/stack_slice.h"

namespace lockstep {

// What PyTorch knows about a group.
struct GroupLabel {
  std::string name;
  bool whole_world = false;
  std::vector<uint32_t> members;
  uint64_t timeout_ms = 0;
  std::string description;
};

// Unless described here, each mirrors the schema's message of the same name.
namespace note {

struct Site {
  uint32_t id = 0;
  SiteDefinition definition;
};

struct Text {
  uint32_t id = 0;
  std::string text;
};

struct Generation {
  uint32_t first_id = 0;
};

// Lines of /proc/PID/maps, which the sender could not read once the process has ended.
struct Modules {
  std::string maps;
};

struct Identity {
  std::optional<uint32_t> rank;
  uint32_t world_size = 0;
  std::string source;
  std::string job;
  uint32_t restart_count = 0;
  std::string torch_version;
  bool job_is_allocation = false;
  std::string launch;
  uint32_t max_restarts = 0;
  std::string script;
  std::string scheduler_id;
};

struct Group {
  uint32_t id = 0;
  Backend backend = Backend::kNccl;
  uint64_t key = 0;
  uint32_t generation = 0;
  uint32_t rank = 0;
  uint32_t size = 0;
  GroupLabel label;
  std::optional<uint32_t> parent;
  bool ambiguous = false;
  CallStack stack;
  bool awaits_alias = false;
  std::string store_host;
  std::vector<std::string> store_prefixes;
};

struct GroupAlias {
  uint64_t key = 0;
  uint64_t same_as = 0;
};

struct Join {
  uint32_t group = 0;
  uint32_t thread = 0;
  CallStack stack;
  std::optional<uint32_t> peer;
  bool nonblocking = false;
};

struct JoinEnd {
  uint32_t group = 0;
  bool failed = false;
};

struct Close {
  uint32_t group = 0;
  bool aborted = false;
  CallStack stack;
  std::optional<uint32_t> thread;
  std::string operation;
  uint32_t live_graphs = 0;
  CallStack graph_stack;
  bool waits_for_host_peers = false;
  std::optional<HandledException> handled;
};

struct CloseEnd {
  uint32_t group = 0;
};

struct DeviceFault {
  uint32_t code = 0;
  std::string name;
  std::optional<uint32_t> device;
};

struct SampledThread {
  uint32_t thread = 0;
  bool main = false;
  std::string activity;
  CallStack stack;
  StackSlice slice;
};

struct Stacks {
  std::vector<SampledThread> threads;
};

// Defines what Sampled events refer to.
struct SampledStack {
  uint32_t id = 0;
  std::vector<PythonFrame> frames;
};

struct Exception {
  std::string type;
  std::string message;
  CallStack stack;
};

struct GuardStop {
  uint32_t group = 0;
  uint64_t position = 0;
  uint8_t reason = 0;
  std::string key_name;
};

struct Limitation {
  std::string text;
};

struct Unseen {
  std::string library;
};

struct CurrentTest {
  std::string name;
  bool inherited = false;
};

}  // namespace note

using Note =
    std::variant<note::Site, note::Text, note::Generation, note::Modules, note::Identity,
                 note::Group, note::GroupAlias, note::Join, note::JoinEnd, note::Close,
                 note::CloseEnd, note::DeviceFault, note::Stacks, note::Exception, note::Limitation,
                 note::CurrentTest, note::GuardStop, note::SampledStack, note::Unseen>;

// The shim and the sender come from one build, so the bytes carry no field names or versions.
std::string EncodeNote(const Note& note);
std::optional<Note> DecodeNote(std::string_view bytes);

}  // namespace lockstep

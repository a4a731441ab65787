#include "interpose/ring/notes.h"

#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

namespace lockstep {
namespace {

// Each structure's fields are listed once, for both directions.
#define LOCKSTEP_FIELDS(Type, ...)                   \
  template <typename T>                              \
  requires std::is_same_v<std::remove_cv_t<T>, Type> \
  auto Fields(T& value) {                            \
    auto& [__VA_ARGS__] = value;                     \
    return std::tie(__VA_ARGS__);                    \
  }

LOCKSTEP_FIELDS(PythonFrame, file, function, line, loops)
LOCKSTEP_FIELDS(StackLabel, frame, name, label_value)
LOCKSTEP_FIELDS(PlainValue, frame, name, text, is_length)
LOCKSTEP_FIELDS(CallStack, frames, labels, native, values)
LOCKSTEP_FIELDS(LabelName, frame, name, role)
LOCKSTEP_FIELDS(HandledException, type, raised_at)
LOCKSTEP_FIELDS(SiteDefinition, frames, label_names, native, handled)
LOCKSTEP_FIELDS(StackSlice, pc, sp, bytes)
LOCKSTEP_FIELDS(GroupLabel, name, whole_world, members, timeout_ms, description)
LOCKSTEP_FIELDS(note::Site, id, definition)
LOCKSTEP_FIELDS(note::Text, id, text)
LOCKSTEP_FIELDS(note::Generation, first_id)
LOCKSTEP_FIELDS(note::Modules, maps)
LOCKSTEP_FIELDS(note::Identity, rank, world_size, source, job, restart_count, torch_version,
                job_is_allocation, launch, max_restarts)
LOCKSTEP_FIELDS(note::Group, id, backend, key, generation, rank, size, label, parent, ambiguous,
                stack, awaits_alias, store_host, store_prefixes)
LOCKSTEP_FIELDS(note::GroupAlias, key, same_as)
LOCKSTEP_FIELDS(note::Join, group, thread, stack, peer, nonblocking)
LOCKSTEP_FIELDS(note::JoinEnd, group, failed)
LOCKSTEP_FIELDS(note::Close, group, aborted, stack, thread, operation, live_graphs, graph_stack,
                waits_for_host_peers)
LOCKSTEP_FIELDS(note::CloseEnd, group)
LOCKSTEP_FIELDS(note::DeviceFault, code, name, device)
LOCKSTEP_FIELDS(note::SampledThread, thread, main, activity, stack, slice)
LOCKSTEP_FIELDS(note::Stacks, threads)
LOCKSTEP_FIELDS(note::Exception, type, message, stack)
LOCKSTEP_FIELDS(note::Limitation, text)
LOCKSTEP_FIELDS(note::CurrentTest, name, inherited)

class Encoder {
 public:
  std::string Take() { return std::move(bytes_); }

  template <typename T>
  void Put(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      std::apply([this](const auto&... field) { (this->Put(field), ...); }, Fields(value));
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

// The job can scribble on shared memory, so every length is checked.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}
  bool whole() const { return ok_ && rest_.empty(); }

  template <typename T>
  void Get(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      const std::string_view bytes = Take(sizeof value);
      if (ok_) std::memcpy(&value, bytes.data(), sizeof value);
    } else {
      std::apply([this](auto&... field) { (this->Get(field), ...); }, Fields(value));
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

}  // namespace

std::string EncodeNote(const Note& note) {
  Encoder encoder;
  encoder.Put(note);
  return encoder.Take();
}

std::optional<Note> DecodeNote(std::string_view bytes) {
  Decoder decoder(bytes);
  Note note;
  decoder.Get(note);
  if (!decoder.whole()) return std::nullopt;
  return note;
}

}  // namespace lockstep

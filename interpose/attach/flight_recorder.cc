// PyTorch has no way to ask a process for its recorder unless that was arranged beforehand, so the
// C++ objects are read where they lie. The structures below mirror FlightRecorder.hpp as libstdc++
// lays it out. Every entry must have the id that its place implies, which no other layout would
// give.
#include "interpose/attach/flight_recorder.h"

#include <array>
#include <unordered_map>

#include "interpose/attach/torch_groups.h"
#include "interpose/sites/utf8.h"

namespace lockstep::attach {
namespace {

constexpr size_t kMaxRecordedEntries = 4096;  // The newest of each recorder.
constexpr size_t kMaxElements = 1 << 16;      // Of any container but the entries.
constexpr size_t kMaxStringBytes = 256;
constexpr int kMaxRecorderReads = 3;

struct RawString {
  uintptr_t data;
  size_t size;
  char local[16];
};

struct RawVector {
  uintptr_t begin, end, capacity;
};

template <size_t kInlineCount>
struct RawSmallVector {
  uintptr_t begin;
  uint32_t size, capacity;
  int64_t local[kInlineCount];
};

struct RawTime {
  int64_t nanoseconds;
  uint8_t is_set;
};

struct RawEntry {
  uint64_t id, reset_epoch, pg_id;
  RawString description, group_name;  // A tuple is stored backwards.
  uint64_t collective_seq_id, p2p_seq_id, op_id;
  RawString profiling_name;
  uintptr_t traceback, traceback_owner, start_event, end_event;
  int64_t created_ns, timeout_ms;
  char is_p2p_and_duration[16];
  RawTime started, completed;
  RawSmallVector<4> input_dims;
  RawVector input_dtypes;
  RawSmallVector<4> output_dims;
  RawVector output_dtypes;
  RawSmallVector<8> sizes;
  uint64_t thread_id;
  RawString thread_name;
  uint8_t retired;
};

struct RawRecorder {
  uint8_t enabled;
  pthread_mutex_t mutex;
  RawVector entries;
  uint64_t max_entries, next, id, reset_epoch;
  char epoch_starts[56];
  uint64_t statuses_order, statuses_colour;
  uintptr_t statuses_root;
};

struct RawStatusNode {
  uint64_t colour;
  uintptr_t parent, left, right;
  uint64_t pg_id;
  uintptr_t status;
};

struct RawStatus {
  int64_t enqueued, started, completed;
};

struct RawRegistryNode {
  uintptr_t next;
  RawString backend;
  uintptr_t recorder;
};

struct RawPyFrame {
  Object code;
  int offset;
};

// c10::ScalarType, which only grows.
constexpr auto kScalarTypes = std::to_array<std::string_view>({"Byte",
                                                               "Char",
                                                               "Short",
                                                               "Int",
                                                               "Long",
                                                               "Half",
                                                               "Float",
                                                               "Double",
                                                               "ComplexHalf",
                                                               "ComplexFloat",
                                                               "ComplexDouble",
                                                               "Bool",
                                                               "QInt8",
                                                               "QUInt8",
                                                               "QInt32",
                                                               "BFloat16",
                                                               "QUInt4x2",
                                                               "QUInt2x4",
                                                               "Bits1x8",
                                                               "Bits2x4",
                                                               "Bits4x2",
                                                               "Bits8",
                                                               "Bits16",
                                                               "Float8_e5m2",
                                                               "Float8_e4m3fn",
                                                               "Float8_e5m2fnuz",
                                                               "Float8_e4m3fnuz",
                                                               "UInt16",
                                                               "UInt32",
                                                               "UInt64"});

// The first two are in libtorch_cpu: Gloo's recorder, and those of other hooked backends.
constexpr auto kRecorderSymbols = std::to_array<std::string_view>(
    {"_ZZN4c10d14FlightRecorderIN3c105EventEE3getEvE8instance",
     "_ZZN4c10d17getFlightRecorderERKNSt7__cxx1112basic_stringIcSt11char_"
     "traitsIcESaIcEEEE8registry",
     "_ZZN4c10d14FlightRecorderIN3c104cuda9CUDAEventEE3getEvE8instance",
     "_ZZN4c10d14FlightRecorderIN2at4cuda9CUDAEventEE3getEvE8instance"});

// Empty if a library is stripped, or too old to have one.
std::optional<std::vector<uintptr_t>> FindRecorders(const Target& target) {
  constexpr int kFirstNode = 16;
  const Memory memory = target.memory();
  const std::span names(kRecorderSymbols);
  const std::vector<uintptr_t> on_cpu = target.modules.Hidden("libtorch_cpu.so", names.first(2));
  const char* for_gpu =
      target.modules.Has("libtorch_hip.so") ? "libtorch_hip.so" : "libtorch_cuda.so";
  const std::vector<uintptr_t> on_gpu = target.modules.Hidden(for_gpu, names.last(2));
  const uintptr_t native = std::max(on_gpu[0], on_gpu[1]);
  if (on_cpu[0] == 0 || (native == 0 && target.modules.Has(for_gpu))) return std::nullopt;
  std::vector<uintptr_t> recorders{memory.Get(on_cpu[0]), memory.Get(native)};
  uintptr_t node = on_cpu[1] == 0 ? 0 : memory.Get(on_cpu[1] + kFirstNode);
  for (size_t i = 0; node != 0 && i < kMaxElements; ++i) {
    const auto entry = memory.Get<RawRegistryNode>(node);
    if (std::ranges::count(recorders, entry.recorder) == 0) recorders.push_back(entry.recorder);
    node = entry.next;
  }
  std::erase(recorders, 0);
  return recorders;
}

class RecorderReader {
 public:
  RecorderReader(Target& target, FrameReader& frames)
      : target_(target), memory_(target.memory()), frames_(frames) {}

  // False if it is off, is laid out otherwise, or moved as it was read.
  bool Add(uintptr_t address) {
    const auto recorder = memory_.Get<RawRecorder>(address);
    const uint64_t bytes = recorder.entries.end - recorder.entries.begin;
    const uint64_t held = bytes / sizeof(RawEntry);
    if (recorder.enabled != 1 || bytes % sizeof(RawEntry) != 0 || recorder.reset_epoch != 0 ||
        held != std::min(recorder.id, recorder.max_entries)) {
      return false;
    }
    const uint64_t first = recorder.id - std::min<uint64_t>(held, kMaxRecordedEntries);
    std::vector<std::optional<pb::RecordedCalls::Entry>> entries;
    for (uint64_t id = first; id < recorder.id; ++id) {
      const auto raw = memory_.Get<RawEntry>(recorder.entries.begin + id % held * sizeof(RawEntry));
      entries.push_back(raw.id == id ? EntryOf(raw) : std::nullopt);
    }
    AddStatuses(recorder.statuses_root);

    // A job that runs has since overwritten the oldest entries, and may be writing one more.
    target_.pages.Forget();
    const auto later = memory_.Get<RawRecorder>(address);
    const uint64_t reach = later.id + (later.id == recorder.id ? 0 : 1);
    const uint64_t intact = std::max(first, reach - std::min(reach, recorder.max_entries));
    if (later.entries.begin != recorder.entries.begin || (intact >= recorder.id && held > 0))
      return false;
    calls_.set_has_wrapped(calls_.has_wrapped() || intact > 0);
    const auto older = calls_.entries_size();
    for (const auto& entry : std::span(entries).subspan(intact - first)) {
      if (!entry) return false;
      *calls_.add_entries() = *entry;
    }
    Interleave(older);
    return true;
  }

  pb::RecordedCalls Take() { return std::move(calls_); }

 private:
  // Each recorder's own order stays, whatever its threads' clocks said.
  void Interleave(int older) {
    auto& entries = *calls_.mutable_entries();
    const std::vector<pb::RecordedCalls::Entry> all(entries.begin(), entries.end());
    auto first = all.begin();
    const auto middle = all.begin() + older;
    auto second = middle;
    for (pb::RecordedCalls::Entry& entry : entries) {
      const bool takes_first =
          second == all.end() || (first != middle && first->created_us() <= second->created_us());
      entry = takes_first ? *first++ : *second++;
    }
  }

  std::string Text(const RawString& text) const {
    return ValidUtf8(memory_.Bytes(text.data, std::min(text.size, kMaxStringBytes)));
  }

  // Takes their sizes from `sizes`, from `next` on.
  bool AddTensors(const RawEntry& raw, const RawSmallVector<4>& dims, const RawVector& dtypes,
                  uint32_t& next,
                  google::protobuf::RepeatedPtrField<pb::RecordedCalls::Tensor>& tensors) const {
    if (dims.size > kMaxElements || raw.sizes.size > kMaxElements ||
        dtypes.end - dtypes.begin != dims.size) {
      return false;
    }
    for (size_t i = 0; i < dims.size; ++i) {
      pb::RecordedCalls::Tensor& tensor = *tensors.Add();
      const auto type = memory_.Get<uint8_t>(dtypes.begin + i);
      if (type < kScalarTypes.size()) tensor.set_dtype(std::string(kScalarTypes[type]));
      for (auto left = memory_.Get(dims.begin + i * sizeof(int64_t)); left > 0; --left) {
        if (next == raw.sizes.size) return false;
        tensor.add_sizes(memory_.Get(raw.sizes.begin + next++ * sizeof(int64_t)));
      }
    }
    return true;
  }

  void AddFrames(uintptr_t traceback, pb::RecordedCalls::Kind& kind) {
    constexpr int kPythonFrames = 8;
    const auto list = memory_.Get<RawVector>(traceback + kPythonFrames);
    const size_t count = std::min((list.end - list.begin) / sizeof(RawPyFrame), kMaxPythonFrames);
    for (size_t i = 0; i < count; ++i) {
      const auto raw = memory_.Get<RawPyFrame>(list.begin + i * sizeof(RawPyFrame));
      const pb::Frame* frame = frames_.FrameAt(raw.code, raw.offset);
      if (frame == nullptr) continue;
      const auto [known, is_new] = frame_ids_.try_emplace(frame, calls_.frames_size());
      if (is_new) *calls_.add_frames() = *frame;
      kind.add_frames(known->second);
    }
  }

  std::optional<pb::RecordedCalls::Entry> EntryOf(const RawEntry& raw) {
    pb::RecordedCalls::Kind kind;
    kind.set_profiling_name(Text(raw.profiling_name));
    kind.set_pg_id(raw.pg_id);
    kind.set_group_name(Text(raw.group_name));
    kind.set_thread_id(raw.thread_id);
    kind.set_thread_name(Text(raw.thread_name));
    uint32_t next = 0;
    if (kind.profiling_name().find(':') == std::string::npos || raw.retired > 1 ||
        !AddTensors(raw, raw.input_dims, raw.input_dtypes, next, *kind.mutable_inputs()) ||
        !AddTensors(raw, raw.output_dims, raw.output_dtypes, next, *kind.mutable_outputs())) {
      return std::nullopt;
    }
    AddFrames(raw.traceback, kind);
    const auto [known, is_new] =
        kind_ids_.try_emplace(kind.SerializeAsString(), calls_.kinds_size());
    if (is_new) *calls_.add_kinds() = std::move(kind);

    pb::RecordedCalls::Entry entry;
    entry.set_kind(known->second);
    entry.set_collective_seq_id(raw.collective_seq_id);
    entry.set_p2p_seq_id(raw.p2p_seq_id);
    entry.set_op_id(raw.op_id);
    entry.set_created_us(raw.created_ns / 1000);
    if (raw.completed.is_set != 0) entry.set_completed_us(raw.completed.nanoseconds / 1000);
    entry.set_retired(raw.retired != 0);
    return entry;
  }

  void AddStatuses(uintptr_t root) {
    std::vector<uintptr_t> nodes{root};
    for (size_t i = 0; i < std::min(nodes.size(), kMaxElements); ++i) {
      if (nodes[i] == 0) continue;
      const auto node = memory_.Get<RawStatusNode>(nodes[i]);
      nodes.insert(nodes.end(), {node.left, node.right});
      if (node.status == 0) continue;
      const auto raw = memory_.Get<RawStatus>(node.status);
      pb::RecordedCalls::Status& status = *calls_.add_statuses();
      status.set_pg_id(node.pg_id);
      status.set_enqueued(raw.enqueued);
      status.set_completed(raw.completed);
    }
  }

  Target& target_;
  const Memory memory_;
  FrameReader& frames_;
  pb::RecordedCalls calls_;
  std::unordered_map<const pb::Frame*, uint32_t> frame_ids_;
  std::unordered_map<std::string, uint32_t> kind_ids_;
};

}  // namespace

std::optional<pb::RecordedCalls> ReadFlightRecorders(Target& target, FrameReader& frames) {
  if (!target.modules.Has("libtorch_cpu.so")) return pb::RecordedCalls();
  const std::optional<std::vector<uintptr_t>> recorders = FindRecorders(target);
  // The first group makes a recorder, unless they are switched off.
  if (recorders && recorders->empty() && !TorchGroups(*target.python).empty()) return std::nullopt;
  for (int read = 0; recorders && read < kMaxRecorderReads; ++read) {
    target.pages.Forget();
    RecorderReader reader(target, frames);
    if (std::ranges::all_of(*recorders, [&](uintptr_t recorder) { return reader.Add(recorder); }))
      return reader.Take();
  }
  return std::nullopt;
}

}  // namespace lockstep::attach

#include "collector/sources/dumps/dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <tuple>

#include "collector/sources/dumps/bounds.h"
#include "collector/sources/dumps/fields.h"
#include "proto/format.h"

namespace lockstep::dumps {
namespace {

using Id = Document::Id;
using Type = Document::Type;

constexpr uint32_t kNewestMajorVersion = 2;
constexpr int64_t kLongestTimeoutMs = int64_t{1} << 40;
constexpr size_t kMostEntriesExpected = size_t{1} << 16;

// Seven bits to a byte, so that most take one.
void AppendNumber(std::string& key, uint64_t number) {
  for (; number >= 0x80; number >>= 7) key.push_back(static_cast<char>(number | 0x80));
  key.push_back(static_cast<char>(number));
}

// From "[0, 1]". Some releases write "[]" for the default group.
Ranks ParseRanks(std::string_view text) {
  Ranks ranks;
  for (const char* at = text.begin(); at != text.end();) {
    if (std::string_view("[], ").find(*at) != text.npos) {
      ++at;
      continue;
    }
    const auto [end, error] = std::from_chars(at, text.end(), ranks.emplace_back());
    if (error != std::errc{}) Fields::Refuse(Field::kRanks, "that are no list of ranks");
    if (ranks.back() >= kMaxRanks || ranks.size() > kMaxRanks) {
      throw InputError(fmt::format("has more than the limit of {} ranks", kMaxRanks));
    }
    at = end;
  }
  Ranks sorted = ranks;
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end())
    Fields::Refuse(Field::kRanks, "that repeat");
  return ranks;
}

// TORCH_FR_CPP_STACK mixes these in among Python's.
bool IsNative(std::string_view file) {
  const std::string_view ending = file.substr(file.rfind('.') + 1);
  return file.empty() || file == "??" || file.find(".so.") != file.npos || ending == "so" ||
         ending == "c" || ending == "cc" || ending == "cpp" || ending == "h" || ending == "hpp";
}

// What one dump has found in a table, so that threads seldom meet at its lock.
template <typename Value>
class KnownIds {
 public:
  explicit KnownIds(Table<Value>& table) : table_(table) {}

  template <typename Make>
  uint32_t Find(const std::string& key, Make make) {
    if (last_ == nullptr || last_->first != key) {
      const auto known = ids_.find(key);
      last_ = &*(known != ids_.end() ? known : ids_.emplace(key, table_.Find(key, make)).first);
    }
    return last_->second;
  }

 private:
  Table<Value>& table_;
  std::unordered_map<std::string, uint32_t> ids_;
  const std::pair<const std::string, uint32_t>* last_ = nullptr;
};

class Reader {
 public:
  Reader(Document& document, Catalogue& catalogue) : document_(document), catalogue_(catalogue) {}

  std::optional<Dump> Read() {
    // The first format was the bare list of entries.
    if (document_.TypeOf(document_.root) == Type::kList) {
      ReadEntries(document_.root, document_.cut_off);
      return dump_.entries.empty() ? std::nullopt : std::optional(std::move(dump_));
    }
    if (document_.TypeOf(document_.root) != Type::kMap) return std::nullopt;
    Fields top = FieldsOf(document_.root);
    if (document_.cut_off && top.last() != Field::kEntries) top.Forget(top.last());
    if (!top.Has(Field::kEntries) && top.Has(Field::kDumpError)) {
      return Dump{.error = KeptText(top.Text(Field::kDumpError))};
    }
    if (!top.Has(Field::kEntries) && !top.Has(Field::kConfig)) return std::nullopt;
    if (top.Has(Field::kVersion)) CheckVersion(top.Text(Field::kVersion));
    if (top.Has(Field::kConfig)) ReadConfig(top[Field::kConfig]);
    if (top.Has(Field::kStatus)) ReadStatuses(top.Get(Field::kStatus, Type::kMap));
    if (top.Has(Field::kEntries)) {
      ReadEntries(top.Get(Field::kEntries, Type::kList),
                  document_.cut_off && top.last() == Field::kEntries);
    } else {
      dump_.cut_off = document_.cut_off;
    }
    return std::move(dump_);
  }

 private:
  Fields FieldsOf(Id map) { return {document_, map, meanings_}; }

  static void CheckVersion(std::string_view version) {
    uint32_t major = 0;
    std::from_chars(version.begin(), version.end(), major);
    if (major <= kNewestMajorVersion) return;
    throw InputError(fmt::format(
        "has format {}, and this lockstep reads formats up to {}.x; use a newer lockstep",
        KeptText(version), kNewestMajorVersion));
  }

  void ReadConfig(Id config) {
    if (document_.TypeOf(config) == Type::kList) return;  // As it was before groups had names.
    if (document_.TypeOf(config) != Type::kMap) Fields::Refuse(Field::kConfig, "of the wrong type");
    document_.ForEachField(config, [&](Id key, Id value) {
      const std::string name = KeptText(document_.TextOf(key));
      if (document_.TypeOf(value) == Type::kList) return;
      const Fields group = FieldsOf(value);
      std::string listed;
      if (document_.TypeOf(group[Field::kRanks]) == Type::kList) {
        document_.ForEachItem(group[Field::kRanks], [&](Id rank) {
          listed += fmt::format("{},", document_.IntegerOf(rank).value_or(-1));
        });
      } else {
        listed = group.Text(Field::kRanks);
      }
      const Ranks& ranks =
          catalogue_.members[catalogue_.members.Find(listed, [&] { return ParseRanks(listed); })];
      if (ranks.empty()) return;
      dump_.least_world_size = std::max(dump_.least_world_size, std::ranges::max(ranks) + 1);
      // Gloo once filed every group under the empty name, with ranks counted within the group.
      if (name.empty()) return;
      dump_.members[name] = &ranks;
      if (document_.TextOf(group[Field::kDescription]) == "default_pg" || name == "0") {
        dump_.world_size = ranks.size();
      }
    });
  }

  void ReadStatuses(Id statuses) {
    document_.ForEachField(statuses, [&](Id key, Id value) {
      const Fields status = FieldsOf(value);
      const std::optional<int64_t> id = document_.IntegerOf(key);
      if (!id) Fields::Refuse(Field::kStatus, "with a key that is no number");
      dump_.statuses[*id] = {status.Integer(Field::kEnqueued, -1),
                             status.Integer(Field::kCompleted, -1)};
    });
  }

  void ReadEntries(Id list, bool cut_off) {
    dump_.cut_off = cut_off;
    size_t left = document_.CountOf(list);
    dump_.entries.reserve(std::min(left, kMostEntriesExpected));
    document_.ForEachItem(list, [&](Id entry) {
      if (--left > 0 || !cut_off) ReadEntry(FieldsOf(entry));
    });
    dump_.entries.shrink_to_fit();
  }

  void ReadEntry(const Fields& fields) {
    const bool is_old = !fields.Has(Field::kCollectiveSeq) && fields.Has(Field::kOldSeq);
    dump_.numbers_messages_too |= is_old;
    Entry entry{.record = fields.Count(Field::kRecord),
                .collective_seq = fields.Count(is_old ? Field::kOldSeq : Field::kCollectiveSeq),
                .p2p_seq = fields.Integer(Field::kMessageSeq, 0),
                .created_us = fields.Has(Field::kOldCreated)
                                  ? std::min(fields.Count(Field::kOldCreated), INT64_MAX / 1000)
                                  : fields.Count(Field::kCreated) / 1000,
                .completed_us = fields.Integer(Field::kCompletedAt, 0) / 1000,
                .operation = ReadOperation(fields)};
    const std::string_view state = fields.Has(Field::kState) ? fields.Text(Field::kState) : "";
    if (state == "completed") {
      entry.state = Entry::State::kFinished;
    } else if (state != "scheduled" && state != "started") {
      Fields::Refuse(Field::kState, "missing or unknown");
    } else if (document_.IsTrue(fields.Get(Field::kRetired, Type::kFlag))) {
      entry.state = Entry::State::kRetired;
    }
    const std::string_view thread = document_.TextOf(fields[Field::kThreadId]);
    entry.thread = threads_.try_emplace(thread, threads_.size()).first->second;
    entry.group = ReadGroup(fields, entry);
    dump_.entries.push_back(entry);
  }

  uint32_t ReadGroup(const Fields& fields, const Entry& entry) {
    std::string_view words[2];  // Name and description.
    if (fields.Has(Field::kGroup)) {
      size_t count = 0;
      document_.ForEachItem(fields.Get(Field::kGroup, Type::kList), [&](Id word) {
        if (document_.TypeOf(word) != Type::kText)
          Fields::Refuse(Field::kGroup, "of the wrong type");
        if (count < std::size(words)) words[count++] = document_.TextOf(word);
      });
    }
    const int64_t id = fields.Count(Field::kGroupId);
    const bool on_device = catalogue_.operations[entry.operation].on_device();
    const auto [known, added] = groups_.try_emplace({id, on_device, words[0]}, dump_.groups.size());
    if (added) {
      const bool is_default =
          words[0].empty() ? id == 0 : words[0] == "0" || words[1] == "default_pg";
      dump_.groups.push_back(
          {.id = id,
           .name = is_default && words[0].empty() ? "0" : KeptText(words[0]),
           .is_default = is_default,
           .backend = &backends::Named(catalogue_.operations[entry.operation].backend),
           .on_device = on_device,
           .hooked =
               fields.Integer(Field::kOperationId, -2) + 1 == entry.collective_seq + entry.p2p_seq,
           .timeout =
               std::clamp<int64_t>(fields.Integer(Field::kTimeout, 0), 0, kLongestTimeoutMs) *
               kMillisecond});
    }
    return known->second;
  }

  uint32_t ReadOperation(const Fields& fields) {
    const uint32_t site = ReadSite(fields);
    // The very first format had no name for a call.
    const std::string_view name = fields.Has(Field::kOldCreated) && !fields.Has(Field::kOperation)
                                      ? "collective"
                                      : fields.Text(Field::kOperation);
    const bool in_backward =
        document_.TextOf(fields[Field::kThreadName]).starts_with("pt_autograd");
    key_.clear();
    AppendNumber(key_, uint64_t{site} * 2 + (in_backward ? 1 : 0));
    ReadTensors(fields, Field::kInputSizes, Field::kInputDtypes, inputs_);
    ReadTensors(fields, Field::kOutputSizes, Field::kOutputDtypes, outputs_);
    key_ += name;
    return operations_.Find(key_, [&] {
      Operation operation = DescribeOperation(name, inputs_, outputs_);
      operation.site = site;
      operation.spec.in_backward = in_backward;
      return operation;
    });
  }

  // Adds them to the key too.
  void ReadTensors(const Fields& fields, Field sizes, Field dtypes, Tensors& tensors) {
    tensors.elements.clear();
    tensors.first_shape.clear();
    tensors.first_dtype = {};
    document_.ForEachItem(fields.Get(sizes, Type::kList), [&](Id shape) {
      if (document_.TypeOf(shape) != Type::kList) Fields::Refuse(sizes, "of the wrong type");
      uint64_t elements = 1;
      document_.ForEachItem(shape, [&](Id dimension) {
        const int64_t size = document_.IntegerOf(dimension).value_or(-1);
        if (size < 0) Fields::Refuse(sizes, "that are no sizes");
        elements *= size;
        if (tensors.elements.empty() && tensors.first_shape.size() < kMaxDimensions) {
          tensors.first_shape.push_back(size);
        }
      });
      tensors.elements.push_back(elements);
    });
    if (fields.Has(dtypes)) {
      document_.ForEachItem(fields.Get(dtypes, Type::kList), [&](Id dtype) {
        if (document_.TypeOf(dtype) != Type::kText) Fields::Refuse(dtypes, "of the wrong type");
        if (tensors.first_dtype.empty()) tensors.first_dtype = document_.TextOf(dtype);
      });
    }
    for (const auto* numbers : {&tensors.elements, &tensors.first_shape}) {
      AppendNumber(key_, numbers->size());
      for (const uint64_t number : *numbers) AppendNumber(key_, number);
    }
    AppendNumber(key_, tensors.first_dtype.size());
    key_ += tensors.first_dtype;
  }

  uint32_t ReadSite(const Fields& fields) {
    frames_.clear();
    if (fields.Has(Field::kFrames)) {
      dump_.has_frames = true;
      document_.ForEachItem(fields.Get(Field::kFrames, Type::kList), [&](Id id) {
        const auto [frame, added] = frame_ids_.try_emplace(id);
        if (added) frame->second = ReadFrame(FieldsOf(id));
        if (frame->second && frames_.size() < kMaxFrames) frames_.push_back(*frame->second);
      });
    }
    key_.clear();
    for (const uint32_t frame : frames_) AppendNumber(key_, frame);
    return sites_.Find(key_, [&] { return frames_; });
  }

  std::optional<uint32_t> ReadFrame(const Fields& fields) {
    const std::string_view file = fields.Text(Field::kFileName);
    if (IsNative(file)) return std::nullopt;
    const std::string_view function = fields.Text(Field::kName);
    const auto line = std::clamp<int64_t>(fields.Integer(Field::kLine, 0), 0, INT32_MAX);
    return catalogue_.frames.Find(
        fmt::format("{} {} {}{}", line, file.size(), file, function), [&] {
          return Frame{KeptText(file), static_cast<uint32_t>(line), KeptText(function)};
        });
  }

  Document& document_;
  Catalogue& catalogue_;
  KnownIds<Operation> operations_{catalogue_.operations};
  KnownIds<std::vector<uint32_t>> sites_{catalogue_.sites};
  Dump dump_;
  std::vector<uint8_t> meanings_;
  std::unordered_map<Id, std::optional<uint32_t>> frame_ids_;
  std::map<std::string_view, uint32_t> threads_;
  std::map<std::tuple<int64_t, bool, std::string_view>, uint32_t> groups_;

  // Kept from entry to entry for their memory.
  std::string key_;
  std::vector<uint32_t> frames_;
  Tensors inputs_;
  Tensors outputs_;
};

}  // namespace

std::optional<Dump> ReadDump(Document& document, Catalogue& catalogue) {
  return Reader(document, catalogue).Read();
}

}  // namespace lockstep::dumps

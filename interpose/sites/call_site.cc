#include "interpose/sites/call_site.h"

#include <atomic>
#include <bit>
#include <cerrno>
#include <exception>
#include <memory>

#include "interpose/sites/code_lifetime.h"
#include "interpose/sites/handled_exception.h"
#include "interpose/sites/hash.h"
#include "interpose/sites/native_stack.h"
#include "interpose/sites/own_frames.h"
#include "interpose/sites/site_table.h"
#include "interpose/sites/stack_description.h"

namespace lockstep {
namespace {

std::atomic<SiteSink*> current_sink = nullptr;
// Never freed: the job's threads may capture while the process exits.
std::atomic<SiteTable*> current_table = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local bool inside = false;

SiteTable* Table() {
  SiteTable* table = current_table.load(std::memory_order_acquire);
  if (table != nullptr || current_sink == nullptr) return table;
  auto fresh = std::make_unique<SiteTable>(*current_sink);
  return current_table.compare_exchange_strong(table, fresh.get()) ? fresh.release() : table;
}

// Runs `work` on the table, unless this thread is in there already.
template <typename Work>
void WithTable(Work work) {
  if (inside) return;
  inside = true;
  const int saved_errno = errno;
  try {
    if (SiteTable* table = Table()) work(*table);
  } catch (const std::exception&) {  // Out of memory. The call goes without a site.
  }
  errno = saved_errno;
  inside = false;
}

uint64_t HashOf(const StackDescription& description) {
  uint64_t hash = description.frames.size();
  for (const PythonFrame& frame : description.frames) {
    hash =
        Mix(MixBytes(MixBytes(hash, frame.file), frame.function), frame.line, frame.loops.size());
    for (const uint32_t line : frame.loops) hash = Mix(hash, line);
  }
  for (const LabelName& name : description.label_names) {
    hash = Mix(MixBytes(hash, name.name), name.frame);
  }
  return hash;
}

uint64_t HashOf(Characters text) {
  return MixBytes(text.width,
                  {reinterpret_cast<const char*>(text.address), size_t{text.count} * text.width});
}

// Apart from its caller, so that the loop has the registers to itself. No multiplication waits for
// a wide one before it.
[[gnu::hot, gnu::noinline]] uint64_t WalkAndHash(const Python& python, uintptr_t top_frame,
                                                 RawStack& stack) {
  uint64_t hash = 0;
  size_t depth = 0;
  WalkFrames({python, Memory::Direct()}, top_frame, [&](const RawFrame& frame) {
    stack.Set(depth++, frame);
    hash = (std::rotl(hash, 23) ^ Mix(0, frame.code, frame.position)) * 0x9e3779b97f4a7c15;
    return true;
  });
  stack.set_depth(depth);
  return hash;
}

// One capture on a thread that has Python frames.
class PythonCapture {
 public:
  PythonCapture(SiteTable& table, const Python& python) : table_(table), python_(python) {}

  CapturedSite Run(const OwnFrames& own) {
    RawStack stack;
    uint64_t hash = WalkAndHash(python_, own.top(), stack);
    frames_ = stack.Finish();
    handled_ = HandledBy(reader(), own.thread());
    if (handled_ != 0) [[unlikely]] {
      hash = Mix(hash, HashOfException(python_, handled_));
    }
    if (!UseKnownStack(hash)) LearnStack(hash);
    if (has_new_text_) DefineNewTexts();
    if (object_label_count_ > 0) AddObjectLabels();
    return result_;
  }

 private:
  ObjectReader reader() const { return {python_, Memory::Direct()}; }

  [[gnu::noinline]] uint64_t Fingerprint() const {
    const ObjectReader objects = reader();
    uint64_t hash = 0;
    for (const RawFrame& frame : frames_) {
      const CodeObject code(objects, frame.code);
      if (code.IsValid()) hash = Mix(hash, code.Fingerprint());
    }
    return hash;
  }

  bool UseKnownStack(uint64_t hash) {
    const SiteTable::Reader known(table_);
    const KnownStack* stack = known.Stack(hash);
    if (stack == nullptr) return false;
    const std::atomic_ref<uint64_t> checked_epoch(stack->checked_epoch);
    if (const uint64_t epoch = CodeEpoch(python_); checked_epoch != epoch) {
      if (Fingerprint() != stack->fingerprint) return false;
      checked_epoch = epoch;
    }
    FillResult(known, *stack);
    return true;
  }

  [[gnu::noinline]] void LearnStack(uint64_t hash) {
    WatchCodeLifetimes(python_);
    StackDescription description = DescribeStack(reader(), frames_);
    if (description.frames.empty()) return;
    std::vector<ObjectLabel> object_labels = FindObjectLabels(python_, frames_, description);
    std::optional<HandledException> handled;
    uint64_t site_hash = HashOf(description);
    if (handled_ != 0) {
      handled = DescribeException(python_, handled_);
      site_hash = Mix(MixBytes(MixBytes(site_hash, handled->type), handled->raised_at.file),
                      handled->raised_at.line);
    }
    KnownStack stack{SiteTable::Reader(table_).Site(site_hash),
                     description.has_user_frame,
                     Fingerprint(),
                     CodeEpoch(python_),
                     std::move(description.label_sources),
                     std::move(object_labels)};
    if (stack.site == kNoSite) {
      stack.site = table_.AddSite(
          site_hash, {std::move(description.frames), std::move(description.label_names),
                      NativeStack(), std::move(handled)});
    }
    table_.AddStack(hash, stack);
    FillResult(SiteTable::Reader(table_), stack);
  }

  void FillResult(const SiteTable::Reader& known, const KnownStack& stack) {
    ChooseLabels(reader(), frames_, stack.label_sources, chosen_);
    result_.site = stack.site;
    result_.has_user_frame = stack.has_user_frame;
    result_.label_count = chosen_.count;
    // A copy, since defining a text may empty the table.
    object_label_count_ = std::min(stack.object_labels.size(), kMaxLabels - chosen_.count);
    std::copy_n(stack.object_labels.begin(), object_label_count_, object_labels_.begin());
    for (size_t i = 0; i < chosen_.count; ++i) {
      const ChosenLabel& label = chosen_.labels[i];
      result_.label_names[i] = label.source;
      result_.label_values[i] = label.number;
      if (label.text.width == 0) continue;
      result_.text_mask |= 1U << i;
      result_.label_values[i] = known.Text(HashOf(label.text));
      has_new_text_ |= result_.label_values[i] == 0;
    }
  }

  [[gnu::noinline]] void DefineNewTexts() {
    for (size_t i = 0; i < chosen_.count; ++i) {
      const Characters text = chosen_.labels[i].text;
      if (text.width == 0 || result_.label_values[i] != 0) continue;
      const uint64_t hash = HashOf(text);
      // An earlier label of this call may have had the same text.
      const uint32_t id = SiteTable::Reader(table_).Text(hash);
      result_.label_values[i] =
          id != 0 ? id : table_.AddText(hash, reader().Encode(text, kMaxLabelBytes));
    }
  }

  [[gnu::noinline]] void AddObjectLabels() {
    for (const ObjectLabel& label : std::span(object_labels_.data(), object_label_count_)) {
      const ObjectLabelText text(python_, frames_[label.raw_frame], label);
      if (text.view().empty()) continue;
      const uint64_t hash = MixBytes(0, text.view());
      const uint32_t id = SiteTable::Reader(table_).Text(hash);
      const size_t index = result_.label_count++;
      result_.label_names[index] = label.name;
      result_.label_values[index] = id != 0 ? id : table_.AddText(hash, text.view());
      result_.text_mask |= 1U << index;
    }
  }

  SiteTable& table_;
  const Python& python_;
  std::span<const RawFrame> frames_;
  ChosenLabels chosen_;
  CapturedSite result_;
  bool has_new_text_ = false;
  Object handled_ = 0;
  size_t object_label_count_ = 0;
  std::array<ObjectLabel, kMaxLabels> object_labels_;
};

CapturedSite CapturePython(SiteTable& table) {
  const Python* python = FindPython().python;
  if (python == nullptr) return {};
  const OwnFrames frames(*python);
  return frames.top() == 0 ? CapturedSite{} : PythonCapture(table, *python).Run(frames);
}

uint32_t NativeSite(SiteTable& table, std::span<const uint64_t> addresses) {
  // Two at a time, since each multiplication waits for the one before.
  uint64_t hash = addresses.size() % 2 == 0 ? 0 : Mix(0, addresses.back());
  for (size_t i = 1; i < addresses.size(); i += 2) hash = Mix(hash, addresses[i - 1], addresses[i]);
  if (const uint32_t site = SiteTable::Reader(table).Site(hash); site != kNoSite) return site;
  return table.AddSite(hash, {.native = {addresses.begin(), addresses.end()}});
}

// Gives kNoSite, now and from then on, for a stack with a frame that only an unwinder can follow.
[[gnu::noinline]] uint32_t LearnPath(SiteTable& table, const WaitingFrame& start) {
  if (!SiteTable::Reader(table).has_room_for_path()) return kNoSite;
  std::vector<PathStep> path = TracePath(start);
  if (path.back().rule.kind == FrameRule::Kind::kOutermost) {
    std::vector<uint64_t> addresses;
    for (const PathStep& step : path) {
      if (step.address != 0) addresses.push_back(step.address);
    }
    path.back().site = NativeSite(table, addresses);
  }
  table.AddPath(path);
  return path.back().site;
}

[[gnu::noinline]] uint32_t UnwindToSite(SiteTable& table) {
  NativeBuffer buffer;
  return NativeSite(table, FastNativeStack(buffer));
}

[[gnu::hot, gnu::noinline]] uint32_t CaptureNative(SiteTable& table) {
  table.ClearIfCodeHasGone();
  const WaitingFrame start = WaitingFrame::Caller();
  const std::optional<uint32_t> known = SiteTable::Reader(table).Path(start);
  const uint32_t site = known ? *known : LearnPath(table, start);
  return site != kNoSite ? site : UnwindToSite(table);
}

}  // namespace

void StartSites(SiteSink* sink) {
  ReadLabelSetting();
  current_sink = sink;
}

[[gnu::hot, gnu::flatten]] CapturedSite CaptureSite() {
  CapturedSite result;
  WithTable([&result](SiteTable& table) {
    result = CapturePython(table);
    if (result.site == kNoSite) result.site = CaptureNative(table);
  });
  return result;
}

void ForgetSites() {
  WithTable([](SiteTable& table) { table.Clear(); });
}

void ResetSitesAfterFork() {
  current_table = nullptr;  // Abandoned, since a thread that no longer exists may hold its lock.
  OwnFrames::ResetAfterFork();
}

std::string PythonLimitation() { return FindPython().limitation; }

}  // namespace lockstep

#include "interpose/guard/glossary.h"

#include <algorithm>

#include "interpose/runtime/key.h"
#include "interpose/runtime/system.h"
#include "interpose/sender/data_flow.h"
#include "interpose/sites/python_runtime.h"
#include "interpose/sites/source_paths.h"

namespace lockstep {
namespace {

constexpr size_t kMaxComparedLines = 16;
constexpr size_t kMaxPackingSourceBytes = size_t{1} << 20;

// These make calls of their own, which the variables of their callers say nothing about.
constexpr std::string_view kMachinery[] = {
    "/torch/nn/", "/torch/autograd/", "/torch/distributed/fsdp/", "/torch/distributed/checkpoint/",
    "/torch/distributed/algorithms/"};

bool IsMachinery(const PythonFrame& frame) {
  return std::ranges::any_of(kMachinery, [&](std::string_view part) {
    return frame.file.find(part) != std::string::npos;
  });
}

std::string FileNameOf(const PythonFrame& frame) {
  return frame.file.substr(frame.file.rfind('/') + 1);
}

uint64_t HashOfFunction(const PythonFrame& frame) {
  return ExtendKey(ExtendKey(0, FileNameOf(frame)), frame.function);
}

// A site offers each container that might have been packed, and only the source tells.
bool WasPacked(const std::string& container, const PythonFrame& frame) {
  if (!frame.file.ends_with(".py")) return false;  // It may be a pipe, such as /dev/stdin.
  const std::vector<PythonStatement> statements =
      SplitPython(ReadFile(frame.file.c_str(), kMaxPackingSourceBytes));
  const std::optional<size_t> target = StatementAt(statements, frame.line);
  return target && IsPackedInto(statements, *target, container);
}

guard::Key KeyFor(const LabelName& label, std::span<const PythonFrame> frames) {
  const PythonFrame& frame = frames[label.frame];
  // One function may use a name in several loops that have nothing to do with each other.
  const uint32_t loop = frame.loops.empty() ? 0 : frame.loops.front();
  guard::Key key{.source = ExtendKey(ExtendKey(HashOfFunction(frame), label.name), loop),
                 .name = label.name};
  key.names_tensor = label.role == LabelRole::kPackedKeys || label.role == LabelRole::kModule;
  // One site may wrap other models on other ranks, so DDP's names are mere context too.
  key.is_context = label.role == LabelRole::kRegisteredNames ||
                   (label.role != LabelRole::kModule &&
                    std::ranges::any_of(frames.first(label.frame), IsMachinery));
  return key;
}

std::vector<std::optional<guard::Key>> KeysOf(const SiteDefinition& site) {
  std::vector<std::optional<guard::Key>> keys;
  bool has_packed = false;
  for (const LabelName& label : site.label_names) {
    std::optional<guard::Key>& key = keys.emplace_back();
    if (label.frame >= site.frames.size() || label.role == LabelRole::kThread) continue;
    if (label.role == LabelRole::kPackedKeys) {
      if (has_packed || !WasPacked(label.name, site.frames[label.frame])) continue;
      has_packed = true;
    }
    key = KeyFor(label, site.frames);
  }
  return keys;
}

}  // namespace

void Glossary::Describe(const Call& call, guard::Statement& statement) const {
  const CallFacts& facts = call.facts();
  const std::lock_guard lock(mutex_);
  const auto known = sites_.find(facts.site);
  if (known == sites_.end()) return;
  const KnownSite& site = known->second;
  statement.where = site.where;
  statement.lines = site.lines;
  for (size_t i = 0; i < facts.label_count; ++i) {
    if (facts.label_names[i] >= site.labels.size()) continue;
    const std::optional<guard::Key>& label = site.labels[facts.label_names[i]];
    if (!label) continue;
    const uint64_t value = call.label_values()[i];
    if ((facts.text_mask >> i & 1) == 0) {
      statement.step = label->name + "=" + std::to_string(static_cast<int64_t>(value));
    } else if (const auto text = texts_.find(value); text != texts_.end()) {
      statement.keys.emplace_back(*label).text = text->second;
    }
  }
}

void Glossary::DefineSite(uint32_t id, const SiteDefinition& site) {
  KnownSite known{.labels = KeysOf(site)};
  bool cites_framework = true;
  for (const PythonFrame& frame : site.frames) {
    if (!IsUserFile(frame.file, FindPython().python->layout.minor)) continue;
    if (known.lines.size() < kMaxComparedLines)
      known.lines.push_back(ExtendKey(HashOfFunction(frame), frame.line));
    if (known.where.empty() || (cites_framework && !IsFrameworkFile(frame.file))) {
      known.where = FileNameOf(frame) + ":" + std::to_string(frame.line);
      cites_framework = IsFrameworkFile(frame.file);
    }
  }
  const std::lock_guard lock(mutex_);
  sites_[id] = std::move(known);
}

void Glossary::DefineText(uint32_t id, std::string_view text) {
  const std::lock_guard lock(mutex_);
  texts_[id] = text;
}

void Glossary::StartGeneration(uint32_t first_id) {
  const std::lock_guard lock(mutex_);
  const uint32_t oldest_kept = std::exchange(generation_start_, first_id);
  sites_.erase(sites_.begin(), sites_.lower_bound(oldest_kept));
  texts_.erase(texts_.begin(), texts_.lower_bound(oldest_kept));
}

}  // namespace lockstep

#include "interpose/sites/site_table.h"

#include <atomic>
#include <utility>

namespace lockstep {
namespace {

std::atomic<uint32_t> next_id = 1;

}  // namespace

uint32_t SiteTable::AddSite(uint64_t hash, const SiteDefinition& site) {
  const uint32_t id = next_id++;
  sink_.DefineSite(id, site);
  AddId(contents_.sites, hash, id);
  return id;
}

uint32_t SiteTable::AddText(uint64_t hash, std::string_view text) {
  const uint32_t id = next_id++;
  sink_.DefineText(id, text);
  AddId(contents_.texts, hash, id);
  return id;
}

void SiteTable::AddId(HashIndex& index, uint64_t hash, uint32_t id) {
  const std::lock_guard lock(mutex_);
  if (id < first_id_) return;  // Its generation ended while it was being defined.
  index.Set(hash, id);
  ClearIfFull();
}

void SiteTable::AddStack(uint64_t hash, const KnownStack& stack) {
  const std::lock_guard lock(mutex_);
  if (stack.site < first_id_) return;
  contents_.stacks.push_back(stack);
  contents_.stack_numbers.Set(hash, contents_.stacks.size());
  contents_.stack_bytes += sizeof stack + stack.label_sources.size() * sizeof(LabelSource) +
                           stack.object_labels.size() * sizeof(ObjectLabel);
  ClearIfFull();
}

void SiteTable::AddPath(std::span<const PathStep> path) {
  const std::lock_guard lock(mutex_);
  if (path.back().site == kNoSite || path.back().site >= first_id_) contents_.paths.Add(path);
}

// Most calls of dlclose unload nothing.
[[gnu::noinline]] void SiteTable::LookForUnloads() {
  const uint64_t closings = library_closings;
  const uint64_t unloads = CountLibraries().ever_unloaded;
  const std::lock_guard lock(mutex_);
  if (std::exchange(unloads_, unloads).value_or(unloads) != unloads) StartGeneration();
  closings_seen_ = closings;
}

void SiteTable::Clear() {
  const std::lock_guard lock(mutex_);
  StartGeneration();
}

void SiteTable::ClearIfFull() {
  const size_t bytes = contents_.sites.bytes() + contents_.texts.bytes() +
                       contents_.stack_numbers.bytes() + contents_.stack_bytes;
  if (bytes > kMaxBytes) StartGeneration();
}

void SiteTable::StartGeneration() {
  contents_ = {};
  first_id_ = next_id;
  sink_.StartGeneration(first_id_);
}

}  // namespace lockstep

#include "interpose/sites/symbolizer.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "interpose/sites/module_map.h"
#include "interpose/sites/slice_unwinder.h"
#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

constexpr size_t kMaxCachedAddresses = 2048;
constexpr size_t kMaxFunctionBytes = 256;

std::string Demangle(const std::string& name) {
  // A C function's name, such as "f", may happen to be a type's mangling.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return readable == nullptr ? name : readable.get();
}

bool IsShim(std::string_view path) {
  return path.substr(path.rfind('/') + 1).starts_with("liblockstep.so");
}

std::vector<NativeFrame> FramesAt(ModuleMap& modules, uint64_t address, Symbolizer::Detail detail) {
  const ModuleMap::Mapping* mapping = modules.MappingAt(address);
  if (mapping == nullptr || mapping->path.empty() || IsShim(mapping->path)) return {};
  const bool with_lines = detail == Symbolizer::Detail::kLines;
  const std::optional<ModuleMap::Mapped> place = modules.Locate(address);

  std::vector<NativeFrame> frames;
  if (place && with_lines) frames = place->module->DebugFrames(place->address);
  if (frames.empty()) frames.emplace_back();
  if (place && frames.back().function.empty()) {
    const auto symbol = place->module->FunctionAt(place->address, /*exported_only=*/!with_lines);
    if (symbol) frames.back().function = symbol->name;
  }
  for (NativeFrame& frame : frames) {
    frame.function = ValidUtf8(Demangle(frame.function), kMaxFunctionBytes);
    frame.file = ValidUtf8(frame.file);
    frame.module = ValidUtf8(mapping->path);
  }
  return frames;
}

}  // namespace

struct Symbolizer::State {
  ModuleMap modules;
  std::map<std::pair<uint64_t, Detail>, std::vector<NativeFrame>> cache;
};

Symbolizer::Symbolizer() : state_(std::make_unique<State>()) {}
Symbolizer::~Symbolizer() = default;

void Symbolizer::SetModules(std::string_view maps) {
  if (state_->modules.Load(maps)) state_->cache.clear();
}

std::vector<NativeFrame> Symbolizer::Symbolize(std::span<const uint64_t> return_addresses,
                                               Detail detail) {
  if (state_->cache.size() >= kMaxCachedAddresses) state_->cache.clear();
  std::vector<NativeFrame> frames;
  for (const uint64_t address : return_addresses) {
    const auto [entry, is_new] = state_->cache.try_emplace({address, detail});
    // The byte before a return address belongs to the call.
    if (is_new) entry->second = FramesAt(state_->modules, address - 1, detail);
    frames.insert(frames.end(), entry->second.begin(), entry->second.end());
  }
  state_->modules.CloseFiles();
  return frames;
}

std::vector<uint64_t> Symbolizer::Unwind(const StackSlice& slice) {
  std::vector<uint64_t> addresses = UnwindSlice(state_->modules, slice);
  state_->modules.CloseFiles();
  return addresses;
}

}  // namespace lockstep

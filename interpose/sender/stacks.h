#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "interpose/ring/notes.h"
#include "interpose/sender/outlines.h"
#include "interpose/sites/source_reader.h"
#include "interpose/sites/symbolizer.h"
#include "proto/lockstep.pb.h"

namespace lockstep {

// Turns the shim's stacks, site ids and text ids into the schema's frames and labels.
class Stacks {
 public:
  void Define(note::Site site);
  void Define(note::Text text) { texts_[text.id] = std::move(text.text); }
  void Define(const note::Generation& generation);
  void Define(const note::Modules& modules) { symbolizer_.SetModules(modules.maps); }

  pb::Stack Convert(const CallStack& stack);
  pb::Stack Convert(const note::SampledThread& thread);
  // With its labels. Empty for an unknown site.
  pb::Stack Convert(const CapturedSite& site);

  // With the outlines of the user's own frames, for a call.
  pb::Stack OutlinedFramesOf(uint32_t site);
  void AddHandled(uint32_t site, pb::CallKind& kind);
  // Integer labels are left without a value. Returns a mask of the labels that gave those.
  uint32_t AddLabels(const CapturedSite& site,
                     google::protobuf::RepeatedPtrField<pb::Label>& labels) const;

 private:
  pb::Stack FramesOf(uint32_t site);
  pb::Stack Frames(std::span<const PythonFrame> python, std::span<const uint64_t> native);

  std::map<uint32_t, SiteDefinition> sites_;
  std::map<uint32_t, std::string> texts_;
  uint32_t generation_start_ = 0;
  Symbolizer symbolizer_;
  SourceReader sources_;
  PythonFiles python_files_;
};

}  // namespace lockstep

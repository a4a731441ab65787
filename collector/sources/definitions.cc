#include "collector/sources/definitions.h"

#include <string>
#include <utility>

namespace lockstep {
namespace {

void AppendAddress(std::string& key, const void* address) {
  key.append(reinterpret_cast<const char*>(&address), sizeof address);
}

std::vector<Label> Labels(const google::protobuf::RepeatedPtrField<pb::Label>& labels,
                          const Site& site) {
  std::vector<Label> result;
  for (const pb::Label& label : labels) {
    Label& added = result.emplace_back(Label{label.frame(), label.name()});
    if (label.has_text()) added.text = label.text();
    added.number = label.number();
    added.source = Mix(0, label.name());
    if (label.frame() < site.frames.size()) {
      const Frame& frame = *site.frames[label.frame()];
      added.source = Mix(Mix(added.source, BaseName(frame.file)), frame.function);
      // One function may use a name in several loops that have nothing to do with each other.
      if (!frame.loops.empty()) added.source = Mix(added.source, frame.loops.front());
    }
  }
  return result;
}

CallSpec MakeSpec(const pb::CallKind& kind, const Interned<Site>& site) {
  CallSpec spec;
  spec.signature = {.operation = kind.operation(),
                    .dtype = kind.dtype(),
                    .element_bytes = kind.element_bytes(),
                    .reduction = kind.reduction(),
                    .captured = kind.completion() == pb::CallKind::CAPTURED};
  if (kind.has_count()) spec.signature.count = kind.count();
  if (kind.has_root()) spec.signature.root = kind.root();
  spec.send_counts.assign(kind.send_counts().begin(), kind.send_counts().end());
  spec.receive_counts.assign(kind.receive_counts().begin(), kind.receive_counts().end());
  spec.shown_as = kind.shown_as();
  if (kind.has_shape())
    spec.shape.emplace(kind.shape().sizes().begin(), kind.shape().sizes().end());
  spec.site = site;
  spec.labels = Labels(kind.labels(), *site);
  spec.in_backward = kind.in_backward();
  spec.Complete();
  return spec;
}

}  // namespace

Interned<Frame> InternFrame(Model& model, const pb::Frame& frame) {
  return model.frames.Get(frame.SerializeAsString(), [&] {
    Frame made{frame.file(),   frame.line(),   frame.function(),
               frame.module(), frame.source(), {frame.loops().begin(), frame.loops().end()}};
    made.origin = OriginOf(made);
    return made;
  });
}

Interned<Site> InternSite(Model& model, std::vector<Interned<Frame>> frames) {
  std::string key;
  for (const Interned<Frame>& frame : frames) AppendAddress(key, frame.get());
  return model.sites.Get(key, [&] { return Site(std::move(frames)); });
}

Interned<CallSpec> InternSpec(Model& model, const pb::CallKind& kind, const Interned<Site>& site) {
  pb::CallKind shared = kind;
  shared.clear_channel();
  shared.clear_site();
  shared.clear_thread();
  shared.clear_stream();
  shared.clear_launched_with_previous();
  if (shared.completion() != pb::CallKind::CAPTURED) shared.clear_completion();
  std::string key = shared.SerializeAsString();
  AppendAddress(key, site.get());
  return model.specs.Get(key, [&] { return MakeSpec(kind, site); });
}

Stack InternStack(Model& model, const pb::Stack& stack) {
  std::vector<Interned<Frame>> frames;
  for (const pb::Frame& frame : stack.frames()) frames.push_back(InternFrame(model, frame));
  Interned<Site> site = InternSite(model, std::move(frames));
  std::vector<Label> labels = Labels(stack.labels(), *site);
  return {std::move(site), std::move(labels)};
}

}  // namespace lockstep

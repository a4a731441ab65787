#include "collector/facts/interning.h"

#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

// Bytes that are equal only for equal values.
class PoolKey {
 public:
  template <typename... Parts>
  explicit PoolKey(const Parts&... parts) {
    constexpr size_t kUsualBytes = 512;
    bytes_.reserve(kUsualBytes);
    (Add(parts), ...);
  }
  const std::string& bytes() const { return bytes_; }

 private:
  void Add(uint64_t number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void Add(const std::string& text) {
    Add(text.size());
    bytes_ += text;
  }
  void Add(const Secret& secret) { Add(secret.Reveal()); }
  void Add(const Label& label) {
    Add(label.frame);
    Add(label.name);
    Add(label.text);
    Add(static_cast<uint64_t>(label.role));
  }
  void Add(const Branch& branch) {
    Add(static_cast<uint64_t>(branch.type));
    Add(branch.line);
    Add(branch.source);
    Add(branch.clause);
    Add(branch.names);
    Add(branch.only_rank);
    Add(branch.reads);
    Add(branch.reads_only_these);
  }
  template <typename T>
  void Add(const Interned<T>& handle) {
    Add(reinterpret_cast<uintptr_t>(handle.get()));
  }
  template <typename T>
  void Add(const std::optional<T>& value) {
    bytes_ += value ? '1' : '0';
    if (value) Add(*value);
  }
  template <typename T>
  void Add(const std::vector<T>& values) {
    Add(values.size());
    for (const T& value : values) Add(value);
  }

  std::string bytes_;
};

void NameSources(std::vector<Label>& labels, const Site& site) {
  for (Label& label : labels) {
    label.source = Mix(0, label.name);
    if (label.frame >= site.frames.size()) continue;
    const Frame& frame = *site.frames[label.frame];
    label.source = Mix(Mix(label.source, BaseName(frame.file)), frame.function);
    // One function may use a name in several loops that have nothing to do with each other.
    if (!frame.loops.empty()) label.source = Mix(label.source, frame.loops.front());
  }
}

}  // namespace

Interned<Frame> Intern(Model& model, Frame frame) {
  const PoolKey key(frame.file, frame.line, frame.function, frame.module, frame.source, frame.loops,
                    frame.branches, frame.unawaited_use_line, frame.unawaited_use_source);
  return model.frames.Get(key.bytes(), [&] {
    frame.origin = OriginOf(frame);
    if (const std::optional<Unseen> library = UnseenSetUpIn(frame)) model.unseen.insert(*library);
    return std::move(frame);
  });
}

Interned<Site> Intern(Model& model, std::vector<Interned<Frame>> frames) {
  return model.sites.Get(PoolKey(frames).bytes(), [&] { return Site(std::move(frames)); });
}

Interned<CallSpec> Intern(Model& model, CallSpec spec) {
  const Signature& signature = spec.signature;
  const PoolKey key(signature.operation, signature.count, signature.dtype, signature.element_bytes,
                    signature.reduction, signature.root, signature.captured, signature.graph,
                    spec.send_counts, spec.receive_counts, spec.counts_are_folded, spec.shown_as,
                    spec.shape, spec.site, spec.labels, spec.in_backward, spec.graph_ordinal,
                    spec.graph_bytes, spec.handled_type, spec.handled_raised_at);
  return model.specs.Get(key.bytes(), [&] {
    NameSources(spec.labels, *spec.site);
    spec.Complete();
    return std::move(spec);
  });
}

Stack MakeStack(Interned<Site> site, std::vector<Label> labels) {
  NameSources(labels, *site);
  return {std::move(site), std::move(labels)};
}

}  // namespace lockstep

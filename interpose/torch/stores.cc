#include "interpose/torch/stores.h"

#include <optional>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/group.h"
#include "interpose/runtime/handle_table.h"
#include "interpose/runtime/identity.h"
#include "interpose/runtime/key.h"
#include "interpose/runtime/local.h"
#include "interpose/sites/calling_thread.h"
#include "interpose/torch/hook.h"
#include "interpose/torch/layout.h"
#include "interpose/torch/manglings.h"

namespace lockstep {
namespace {

using Stores = HandleTable<const StorePath>;

void Remember(Session* session, const void* store, StorePath path) {
  if (session == nullptr) return;
  path.vtable = FieldAt<const void*>(store, 0);
  ProcessLocal<Stores>(*session).Bind(store, std::make_shared<StorePath>(std::move(path)));
}

// Not the host: ranks may know it by different names, such as localhost on the host itself.
uint64_t KeyOfPort(uint16_t port) { return ExtendKey(ExtendKey(0, "tcp"), port); }

// A rank's wait in the store's constructor. A launcher's store is made from another function.
class Rendezvous {
 public:
  Rendezvous(const std::string& host, uint16_t port) {
    const auto frame = FrameLocals::Find("_create_c10d_store", "distributed/rendezvous.py");
    const auto rank = frame ? frame->Int("rank") : std::nullopt;
    const auto size = frame ? frame->Int("world_size") : std::nullopt;
    if (!rank || !size || *rank < 0 || *size <= 0 || port == 0) return;
    Session* session = ArmRank();
    if (session == nullptr) return;
    const auto timeout = static_cast<uint64_t>(frame->Milliseconds("timeout").value_or(0));
    group_.emplace(*session, note::Group{.backend = Backend::kRendezvous,
                                         .key = KeyOfPort(port),
                                         .rank = static_cast<uint32_t>(*rank),
                                         .size = static_cast<uint32_t>(*size),
                                         .label = {.whole_world = true, .timeout_ms = timeout},
                                         .store_host = host});
    group_->Join();
  }
  ~Rendezvous() {
    if (group_) group_->EndJoin(!met_);
  }
  void Met() { met_ = true; }

 private:
  std::optional<Group> group_;
  bool met_ = false;
};

// A forked child that makes a store is about to make a group, so all three arm it.
template <typename Forward>
void MakeTcpStore(const void* store, const String* host, const void* options,
                  const Forward& forward) {
  auto port = FieldAt<uint16_t>(options, 0);
  const std::string host_name(host->view());
  Session* session = ArmEvenIfForked();
  if (session == nullptr) return forward();
  const std::string store_host = IsLoopback(host_name) ? "localhost" : host_name;
  Rendezvous rendezvous(store_host, port);
  forward();
  rendezvous.Met();
  if (port == 0) port = ReadStorePort(store, host_name).value_or(0);
  Remember(session, store, {.key = KeyOfPort(port), .rooted = port != 0, .host = store_host});
}

template <typename Forward>
void MakeFileStore(const void* store, const String* path, const Forward& forward) {
  const uint64_t key = ExtendKey(ExtendKey(0, "file"), path->view());
  forward();
  Remember(ArmEvenIfForked(), store, {.key = key, .rooted = true});
}

template <typename Forward>
void MakePrefixStore(const void* store, const String* prefix, const Pointer* parent,
                     const Forward& forward) {
  Session* session = ArmEvenIfForked();
  if (session == nullptr) return forward();
  StorePath path = FindStore(*session, parent->target);
  path.key = ExtendKey(path.key, prefix->view());
  path.prefixes.emplace_back(prefix->view());
  forward();
  Remember(session, store, std::move(path));
}

}  // namespace

StorePath FindStore(Session& session, const void* store) {
  const auto path = ProcessLocal<Stores>(session).Find(store);
  return path && path->vtable == FieldAt<const void*>(store, 0) ? *path : StorePath{};
}

#define LOCKSTEP_TCP_STORE(mangled)                                          \
  LOCKSTEP_TORCH_HOOK(kTorchCpu, "_ZN4c10d8TCPStoreC1E" mangled, void,       \
                      (void* self, const String* host, const void* options), \
                      (self, host, options), MakeTcpStore(self, host, options, forward))
LOCKSTEP_TCP_STORE(LOCKSTEP_STRING "RKNS_15TCPStoreOptionsE")
LOCKSTEP_TCP_STORE(LOCKSTEP_OLD_STRING "RKNS_15TCPStoreOptionsE")

#define LOCKSTEP_FILE_STORE(mangled)                                                        \
  LOCKSTEP_TORCH_HOOK(kTorchCpu, "_ZN4c10d9FileStoreC1E" mangled, void,                     \
                      (void* self, const String* path, int workers), (self, path, workers), \
                      MakeFileStore(self, path, forward))
LOCKSTEP_FILE_STORE(LOCKSTEP_STRING "i")
LOCKSTEP_FILE_STORE(LOCKSTEP_OLD_STRING "i")

#define LOCKSTEP_PREFIX_STORE(mangled)                                           \
  LOCKSTEP_TORCH_HOOK(kTorchCpu, "_ZN4c10d11PrefixStoreC1E" mangled, void,       \
                      (void* self, const String* prefix, const Pointer* parent), \
                      (self, prefix, parent), MakePrefixStore(self, prefix, parent, forward))
LOCKSTEP_PREFIX_STORE(LOCKSTEP_STRING LOCKSTEP_STORE_POINTER("S7_", "S9_"))
LOCKSTEP_PREFIX_STORE(LOCKSTEP_OLD_STRING LOCKSTEP_STORE_POINTER("S1_", "S3_"))

}  // namespace lockstep

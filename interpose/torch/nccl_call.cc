#include "interpose/torch/nccl_call.h"

#include <algorithm>
#include <vector>

#include "interpose/nccl/launch.h"
#include "interpose/runtime/local.h"
#include "interpose/torch/layout.h"

namespace lockstep {
namespace {

constexpr size_t kMaxPostponed = 4096;

// Whether PyTorch's calls reach the NCCL hooks. They do not if it links NCCL statically.
enum class Linkage { kUnknown, kDynamic, kStatic };
constinit std::atomic<Linkage> linkage = Linkage::kUnknown;

void NoteNcclReached() {
  if (linkage.load(std::memory_order_relaxed) == Linkage::kUnknown) linkage = Linkage::kDynamic;
}

struct Postponed {
  Operation operation;
  int32_t peer;
  TensorFacts tensor;
  Origin origin;
};

struct PostponedCalls {
  std::vector<Postponed> list;
};

Dtype AsNcclMovesIt(Dtype dtype) { return dtype == Dtype::kBool ? Dtype::kUint8 : dtype; }

// NCCL sees a complex number as two reals.
[[gnu::hot]] bool SetShapeIfFits(const TensorFacts& tensor, Call& call) {
  Shape shape = tensor.shape;
  const bool is_complex = Dtype::kComplex32 <= tensor.dtype && tensor.dtype <= Dtype::kComplex128;
  if (is_complex && 2 * tensor.count == call.facts().count && shape.dimensions < kMaxDimensions) {
    shape.sizes[shape.dimensions++] = 2;
  } else if (tensor.count != call.facts().count) {
    return false;
  }
  call.SetShape(shape);
  return true;
}

}  // namespace

[[gnu::hot]] NcclCall::NcclCall(const void* backend, const Request& request) : request_(request) {
  if (outermost_ != nullptr) return;
  outermost_ = this;
  if (request.operation == Operation::kAllToAll) all_to_all_number_ = ++all_to_alls_;
  backend_ = NcclBackend::Find(backend);
  if (!backend_) return;
  if (request.is_transfer() && backend_->pairs_connect_alone && !backend_->coalescing) {
    pair_peer_ = request.peer;
  }
  if (!backend_->IsConnected(pair_peer_)) {
    joining_ = true;
    backend_->group.Join(pair_peer_);
  }
  if (linkage == Linkage::kStatic) RecordHere();
}

[[gnu::hot]] void NcclCall::Returned() {
  returned_ = true;
  if (!backend_) return;
  Session& session = backend_->group.session();
  // This call or an earlier one has made a communicator, which NCCL's hooks should have seen.
  Linkage unknown = Linkage::kUnknown;
  if (linkage == unknown && request_.operation != Operation::kNone &&
      linkage.compare_exchange_strong(unknown, Linkage::kStatic)) {
    session.PostLimitation(
        "This PyTorch links NCCL statically, so its calls are recorded as PyTorch sees them, and "
        "are not seen to finish.");
    if (IsGuardOn()) SayUnguarded(session, "this PyTorch links NCCL statically");
    RecordHere();
  }
  EndJoin();
  if (all_to_all_number_ != 0 && !explained_ && !recorded_here_ && !request_.tensors.empty()) {
    LaunchEmptyAllToAll(session, backend_->group.membership(),
                        AsNcclMovesIt(ReadTensor(request_.tensors[0]).dtype));
  }
  if (explained_ || recorded_here_ || !request_.is_transfer() || request_.tensors.empty()) return;
  auto& postponed = ThreadLocal<PostponedCalls>(session).list;
  if (postponed.size() == kMaxPostponed) return;
  postponed.push_back(
      {request_.operation, request_.peer, ReadTensor(request_.tensors[0]), CaptureOrigin(session)});
}

[[gnu::hot]] NcclCall::~NcclCall() {
  if (outermost_ != this) return;
  outermost_ = nullptr;
  if (joining_) backend_->group.EndJoin(true);
  if (recorded_here_ && !returned_) {
    recorded_here_->Settle(backend_->group.session(), Outcome::kRejected);
  }
}

void NcclCall::EndJoin() {
  if (!std::exchange(joining_, false)) return;
  backend_->SetConnected(pair_peer_);
  backend_->group.EndJoin(false);
}

[[gnu::noinline]] void NcclCall::RecordHere() {
  if (request_.operation == Operation::kNone) return;
  Group& group = backend_->group;
  Call& call = recorded_here_.emplace();
  const auto exchange = Describe(group.session(), request_, group.membership().size, call);
  call.facts().tag = 0;  // NCCL has none.
  call.facts().completion = Completion::kUnobserved;
  if (call.facts().count == 0 && !request_.is_transfer()) {
    call.facts().channel = ChannelType::kUnmatched;
  }
  call.SetOrigin(CaptureOrigin(group.session()));
  call.Enter(group, ReserveCalls(group.session()), nullptr, exchange);
}

GroupLabel NcclCall::LabelCommunicator(uint32_t size) {
  if (outermost_ != this) return outermost_->LabelCommunicator(size);
  NoteNcclReached();
  if (!backend_) return {};
  const note::Group& membership = backend_->group.membership();
  if (size == 0 || size == membership.size) return membership.label;

  GroupLabel label{.name = membership.label.name, .timeout_ms = membership.label.timeout_ms};
  if (!request_.is_transfer()) return label;
  for (const uint32_t rank : std::set{membership.rank, static_cast<uint32_t>(request_.peer)}) {
    if (const auto global = GlobalRank(membership.label, rank)) label.members.push_back(*global);
  }
  if (label.members.size() != size) label.members.clear();
  return label;
}

[[gnu::hot]] bool NcclCall::Explain(Call& call) {
  if (outermost_ != this) return outermost_->Explain(call);
  NoteNcclReached();
  explained_ = true;
  EndJoin();
  if (request_.operation != call.facts().operation) call.facts().shown_as = request_.operation;
  AddShape(call);
  if (!backend_) return false;
  // One capture serves the many calls of a gather or an all_to_all.
  if (!origin_) origin_ = CaptureOrigin(backend_->group.session());
  call.SetOrigin(*origin_);
  return true;
}

// Calls follow the order of the tensors, so the search starts after the last one that fitted.
[[gnu::hot]] void NcclCall::AddShape(Call& call) {
  const CallFacts& facts = call.facts();
  if (request_.operation == Operation::kAllToAll && request_.input_splits == nullptr) return;
  if (static_cast<size_t>(facts.root) < request_.per_member.size()) {
    SetShapeIfFits(ReadTensor(request_.per_member[facts.root]), call);
  } else {
    for (size_t tried = 0; tried < request_.tensors.size(); ++tried) {
      const Tensor& tensor = request_.tensors[next_tensor_++ % request_.tensors.size()];
      if (SetShapeIfFits(ReadTensor(tensor), call)) return;
    }
  }
}

NcclBatchEnd::NcclBatchEnd(const void* backend) : backend_(NcclBackend::Find(backend)) {
  if (backend_) backend_->coalescing = false;
}

NcclBatchEnd::~NcclBatchEnd() {
  if (backend_) ThreadLocal<PostponedCalls>(backend_->group.session()).list.clear();
}

GroupLabel NcclBatchEnd::LabelCommunicator(uint32_t size) {
  NoteNcclReached();
  return backend_ && size == backend_->group.membership().size ? backend_->group.membership().label
                                                               : GroupLabel{};
}

bool NcclBatchEnd::Explain(Call& call) {
  if (!backend_) return false;
  auto& postponed = ThreadLocal<PostponedCalls>(backend_->group.session()).list;
  const auto noted = std::ranges::find_if(postponed, [&](const Postponed& each) {
    return each.operation == call.facts().operation && each.peer == call.facts().peer;
  });
  if (noted == postponed.end()) return false;
  noted->operation = Operation::kNone;
  SetShapeIfFits(noted->tensor, call);
  call.SetOrigin(noted->origin);
  return true;
}

NcclSplit::NcclSplit(const void* backend, const Pointer* store, const Vector<int>* ranks,
                     const Pointer* options) {
  current_ = this;
  if (const auto parent = NcclBackend::Find(backend)) {
    scope_.emplace(parent->group.session(), parent->group.membership().label, store, ranks,
                   options);
  }
}

GroupLabel NcclSplit::LabelCommunicator(uint32_t size) {
  NoteNcclReached();
  if (size != 0 || !scope_) return {};
  made_ = true;
  return scope_->label();
}

}  // namespace lockstep

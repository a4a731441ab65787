// What a method of a NCCL backend tells the NCCL hooks beneath it.
#pragma once

#include <memory>
#include <optional>

#include "interpose/nccl/framework.h"
#include "interpose/torch/membership.h"
#include "interpose/torch/nccl_backend.h"
#include "interpose/torch/request.h"

namespace lockstep {

// A collective, a send or a receive. A request with no operation only connects.
class NcclCall final : public FrameworkCall {
 public:
  NcclCall(const void* backend, const Request& request);
  ~NcclCall();

  // The method returned, rather than threw.
  void Returned();

  GroupLabel LabelCommunicator(uint32_t size) override;
  bool Explain(Call& call) override;
  uint64_t AllToAllNumber() const override { return outermost_->all_to_all_number_; }

 private:
  void EndJoin();
  void RecordHere();
  void AddShape(Call& call);

  static inline LOCKSTEP_THREAD_LOCAL NcclCall* outermost_ = nullptr;
  static inline LOCKSTEP_THREAD_LOCAL uint64_t all_to_alls_ = 0;

  const Request& request_;
  std::shared_ptr<NcclBackend> backend_;  // Set in an outermost call that is recorded.
  std::optional<uint32_t> pair_peer_;
  std::optional<Origin> origin_;
  std::optional<Call> recorded_here_;
  uint64_t all_to_all_number_ = 0;
  size_t next_tensor_ = 0;
  bool joining_ = false;
  bool explained_ = false;
  bool returned_ = false;
};

// The end of a batch, where a backend issues the sends and receives that it had only noted.
class NcclBatchEnd final : public FrameworkCall {
 public:
  explicit NcclBatchEnd(const void* backend);
  ~NcclBatchEnd();

  GroupLabel LabelCommunicator(uint32_t size) override;
  bool Explain(Call& call) override;

 private:
  std::shared_ptr<NcclBackend> backend_;
};

class NcclSplit final : public FrameworkCall {
 public:
  NcclSplit(const void* backend, const Pointer* store, const Vector<int>* ranks,
            const Pointer* options);
  ~NcclSplit() { current_ = nullptr; }

  static bool HasMadeCommunicator() { return current_ != nullptr && current_->made_; }

  GroupLabel LabelCommunicator(uint32_t size) override;
  bool Explain(Call&) override { return false; }

 private:
  static inline LOCKSTEP_THREAD_LOCAL NcclSplit* current_ = nullptr;
  std::optional<SplitScope> scope_;
  bool made_ = false;
};

}  // namespace lockstep

#include "interpose/torch/request.h"

#include <algorithm>

#include "interpose/runtime/local.h"
#include "interpose/torch/layout.h"

namespace lockstep {
namespace {

struct ExchangeCounts {
  std::vector<uint64_t> counts;
};

bool IsRagged(std::span<const Tensor> tensors) {
  if (tensors.empty()) return false;
  const uint64_t first = ReadTensor(tensors[0]).count;
  return std::ranges::any_of(
      tensors, [first](const Tensor& each) { return ReadTensor(each).count != first; });
}

void AppendCounts(std::span<const Tensor> tensors, const Integers* splits, uint32_t members,
                  std::vector<uint64_t>& counts) {
  if (splits == nullptr) {
    for (const Tensor& tensor : tensors) counts.push_back(ReadTensor(tensor).count);
    return;
  }
  const TensorFacts whole = ReadTensor(tensors[0]);
  if (splits->items().empty()) counts.insert(counts.end(), members, whole.count / members);
  for (const int64_t rows : splits->items()) {
    counts.push_back(whole.rows == 0 ? 0 : rows * (whole.count / whole.rows));
  }
}

std::span<const uint64_t> CountExchange(Session& session, const Request& request,
                                        uint32_t members) {
  if (members == 0 || members > kMaxExchangeMembers) return {};
  std::vector<uint64_t>& counts = ThreadLocal<ExchangeCounts>(session).counts;
  counts.clear();
  AppendCounts(request.tensors, request.input_splits, members, counts);
  if (counts.size() != members) return {};
  AppendCounts(request.per_member, request.output_splits, members, counts);
  if (counts.size() != 2 * size_t{members}) return {};
  return counts;
}

}  // namespace

[[gnu::hot]] std::span<const uint64_t> Describe(Session& session, const Request& request,
                                                uint32_t members, Call& call) {
  CallFacts& facts = call.facts();
  facts.operation = request.operation;
  facts.reduction = request.reduction;
  facts.root = request.root;
  facts.peer = request.peer;
  facts.tag = request.tag;
  if (request.operation == Operation::kSend) facts.channel = ChannelType::kSend;
  if (request.operation == Operation::kRecv) facts.channel = ChannelType::kReceive;
  if (request.tensors.empty()) return {};

  const TensorFacts first = ReadTensor(request.tensors[0]);
  facts.dtype = first.dtype;
  if (request.tensors.size() == 1) call.SetShape(first.shape);
  if (first.count == kNoCount) return {};
  if (request.operation == Operation::kAllToAll) return CountExchange(session, request, members);
  if (first.sparse || IsRagged(request.per_member)) return {};
  facts.count = first.count;
  if (request.coalesced) {
    for (const Tensor& tensor : request.tensors.subspan(1)) facts.count += ReadTensor(tensor).count;
  }
  return {};
}

}  // namespace lockstep

#include "tests/bench/large_job/stamping.h"

#include <cstring>
#include <stdexcept>

namespace lockstep::large_job {

Stamp::Stamp(const Rank::Report& report, uint32_t rank, uint32_t ranks) : ranks_(ranks) {
  pb::Batch batch;
  batch.ParseFromString(report.batch);
  batch.clear_process_id();
  batch.clear_number();
  pb::Batch introduction;
  if (batch.has_process()) introduction.set_allocated_process(batch.release_process());
  // Openings come only when a collector has to read them: a run is shorter than a chapter.
  pb::Recap opening;
  opening.ParseFromString(batch.opening());
  batch.clear_opening();
  auto& records = *batch.mutable_records();
  opening.mutable_records()->MergeFrom(records);
  records = opening.records();
  while (!records.empty() && (records[0].has_identity() || records[0].has_group())) {
    *introduction.add_records() = records[0];
    records.erase(records.begin());
  }
  if (introduction.ByteSizeLong() > 0) introduction_ = std::move(introduction);
  rest_ = batch.SerializeAsString();
  size_t offset = 0;
  for (const uint64_t position : report.exchanges) {
    const Balances& balances = BalancesAt(position);
    const std::string_view own(reinterpret_cast<const char*>(&balances[ExpertOf(rank)]),
                               sizeof(uint32_t));
    offset = rest_.find(own, offset);
    if (offset == std::string::npos) throw std::logic_error("a balance is not in its batch");
    balances_.emplace_back(offset++, balances);
  }
}

const Stamp::Balances& Stamp::BalancesAt(uint64_t position) {
  static std::map<uint64_t, Balances> known;
  const auto [entry, is_new] = known.try_emplace(position);
  for (uint32_t rank = 0; is_new && rank < kRanksPerExpertModel; ++rank) {
    if (StageOf(rank) != 0) continue;
    const pb::CallKind kind = KindOf({kExpert}, rank, position);
    entry->second[ExpertOf(rank)] = BalanceOf(ExpertOf(rank), {kind.send_counts().data(), kExperts},
                                              {kind.receive_counts().data(), kExperts});
  }
  return entry->second;
}

// Protobuf reads messages that follow each other as one.
void Stamp::CopyFor(uint32_t rank, uint64_t number, std::string& batch) const {
  constexpr char kFixed64 = 1;
  const uint64_t id = ProcessIdOf(rank);
  batch.assign(1, pb::Batch::kProcessIdFieldNumber << 3 | kFixed64);
  batch.append(reinterpret_cast<const char*>(&id), sizeof id);
  batch += static_cast<char>(pb::Batch::kNumberFieldNumber << 3);
  AppendVarint(batch, number);
  if (introduction_) {
    pb::Batch own;
    if (introduction_->has_process()) *own.mutable_process() = DescribeProcess(rank);
    for (const pb::Record& record : introduction_->records()) {
      if (record.has_identity()) {
        *own.add_records()->mutable_identity() = DescribeIdentity(rank, ranks_);
      } else {
        *own.add_records()->mutable_group() =
            DescribeGroup(static_cast<GroupId>(record.group().id()), rank, ranks_);
      }
    }
    own.AppendToString(&batch);
  }
  const size_t start = batch.size();
  batch += rest_;
  for (const auto& [offset, balances] : balances_)
    std::memcpy(&batch[start + offset], &balances[ExpertOf(rank)], sizeof(uint32_t));
}

}  // namespace lockstep::large_job

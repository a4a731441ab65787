#include "tests/bench/large_job/stamping.h"

#include <cstring>
#include <stdexcept>

namespace lockstep::large_job {

Stamp::Stamp(const Rank::Report& report, uint32_t rank, uint32_t ranks) : ranks_(ranks) {
  pb::Batch batch;
  batch.ParseFromString(report.batch);
  batch.clear_process_id();
  batch.clear_number();
  starts_chapter_ = batch.has_process();
  batch.clear_process();
  pb::Recap opening;
  opening.ParseFromString(batch.opening());
  batch.clear_opening();
  restated_ = TakeIntroduction(*opening.mutable_records());
  rest_of_opening_ = opening.SerializeAsString();
  introduction_ = TakeIntroduction(*batch.mutable_records());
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

Stamp::Records Stamp::TakeIntroduction(Records& records) {
  Records introduction;
  while (!records.empty() && (records[0].has_identity() || records[0].has_group())) {
    *introduction.Add() = records[0];
    records.erase(records.begin());
  }
  return introduction;
}

void Stamp::Introduce(uint32_t rank, const Records& introduction, Records& own) const {
  for (const pb::Record& record : introduction) {
    if (record.has_identity()) {
      *own.Add()->mutable_identity() = DescribeIdentity(rank, ranks_);
    } else {
      *own.Add()->mutable_group() =
          DescribeGroup(static_cast<GroupId>(record.group().id()), rank, ranks_);
    }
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
  if (starts_chapter_ || !introduction_.empty()) {
    pb::Batch own;
    if (starts_chapter_) {
      *own.mutable_process() = DescribeProcess(rank);
      pb::Recap opening;
      Introduce(rank, restated_, *opening.mutable_records());
      own.set_opening(opening.SerializeAsString() + rest_of_opening_);
    }
    Introduce(rank, introduction_, *own.mutable_records());
    own.AppendToString(&batch);
  }
  const size_t start = batch.size();
  batch += rest_;
  for (const auto& [offset, balances] : balances_)
    std::memcpy(&batch[start + offset], &balances[ExpertOf(rank)], sizeof(uint32_t));
}

}  // namespace lockstep::large_job

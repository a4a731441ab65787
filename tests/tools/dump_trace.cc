// dump_trace FILE...: prints a trace's records as JSON lines, for tests of what was recorded.
// Definitions are folded into the calls that use them.
#include <google/protobuf/util/json_util.h>

#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "proto/stream_decoder.h"
#include "proto/trace_reader.h"

namespace lockstep {
namespace {

std::string Json(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string text;
  const auto status = google::protobuf::util::MessageToJsonString(message, &text, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return text;
}

class Printer : public StreamVisitor {
 public:
  void Read(const pb::Batch& batch) {
    const StreamDecoder::Result result = decoder_.Read(batch, *this);
    if (result == StreamDecoder::Result::kOutOfTurn ||
        result == StreamDecoder::Result::kMalformed) {
      Line() << R"("unreadable_batch":)" << batch.number() << "}\n";
    }
  }

  void OnChapter(const pb::Process& process, bool resumed) override {
    pid_ = process.pid();
    frames_.clear();
    sites_.clear();
    kinds_.clear();
    Line() << R"("chapter":)" << Json(process) << R"(,"resumed":)" << resumed << "}\n";
  }

  void OnRecord(const pb::Record& record) override {
    if (record.has_frame()) {
      frames_.push_back(record.frame());
    } else if (record.has_site()) {
      pb::Stack& stack = sites_.emplace_back();
      for (const uint32_t frame : record.site().frames()) *stack.add_frames() = frames_[frame];
    } else if (record.has_call_kind()) {
      kinds_.push_back(record.call_kind());
    } else if (record.has_samples()) {
      std::string stacks;
      for (const pb::Samples::Sum& sum : record.samples().sums())
        stacks +=
            (stacks.empty() ? "" : ",") + Json(sum.has_site() ? sites_[sum.site()] : pb::Stack());
      Line() << R"("sampled_stacks":[)" << stacks << "]," << Json(record).substr(1) << '\n';
    } else {
      if (record.has_position()) {
        positions_[record.position().channel().SerializeAsString()] = record.position().next();
      }
      Line() << Json(record).substr(1) << '\n';
    }
  }

  void OnEnter(uint32_t id, uint64_t sequence, uint64_t time_us,
               std::span<const int64_t> integers) override {
    pb::CallKind kind = kinds_[id];
    auto integer = integers.begin();
    for (pb::Label& label : *kind.mutable_labels()) {
      if (label.value_case() == pb::Label::VALUE_NOT_SET) label.set_number(*integer++);
    }
    Line() << R"("call":)" << Json(kind) << R"(,"sequence":)" << sequence << R"(,"position":)"
           << positions_[kind.channel().SerializeAsString()]++ << R"(,"time_us":)" << time_us
           << R"(,"stack":)" << Json(sites_[kind.site()]) << "}\n";
  }

  void OnFinish(uint64_t sequence, uint64_t time_us) override {
    Line() << R"("finished":)" << sequence << R"(,"time_us":)" << time_us << "}\n";
  }

 private:
  std::ostream& Line() const { return std::cout << std::boolalpha << R"({"pid":)" << pid_ << ','; }

  StreamDecoder decoder_;
  uint32_t pid_ = 0;
  std::vector<pb::Frame> frames_;
  std::vector<pb::Stack> sites_;
  std::vector<pb::CallKind> kinds_;
  std::map<std::string, uint64_t> positions_;
};

void Dump(std::span<char*> paths) {
  std::map<std::pair<uint64_t, uint64_t>, TraceReader> readers;
  for (const char* path : paths) {
    if (auto reader = TraceReader::Open(path)) {
      readers.emplace(std::pair(reader->header().writer, reader->header().part), *reader);
    }
  }
  std::map<uint64_t, Printer> printers;
  pb::Block block;
  pb::Batch batch;
  for (auto& [order, reader] : readers) {
    while (reader.Next(block)) {
      for (const std::string& bytes : block.batches()) {
        if (batch.ParseFromString(bytes)) printers[batch.process_id()].Read(batch);
      }
    }
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) { lockstep::Dump({argv + 1, argv + argc}); }

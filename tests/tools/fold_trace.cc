// fold_trace FOLDER FILE...: writes a collector's trace again, as if all its senders had folded.
#include <map>
#include <span>

#include "proto/stream_folder.h"
#include "proto/trace_reader.h"
#include "proto/trace_writer.h"

int main(int argc, char** argv) {
  using namespace lockstep;
  TraceWriter writer(argv[1], "folded", TraceOrigin::kCollector);
  std::map<uint64_t, StreamFolder> folders;
  pb::Batch batch;
  for (const char* path : std::span(argv + 2, argv + argc)) {
    std::optional<TraceReader> reader = TraceReader::Open(path);
    for (pb::Block block; reader && reader->Next(block);) {
      for (std::string& bytes : *block.mutable_batches()) {
        if (batch.ParseFromString(bytes)) bytes = folders[batch.process_id()].Fold(bytes).bytes;
      }
      writer.Write(block, false);
    }
  }
}

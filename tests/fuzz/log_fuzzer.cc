#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "collector/sources/logs/import.h"
#include "collector/wording/redactor.h"

// Reads the parts of the input between separators as the logs, or the archives, of one job.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr std::string_view kSeparator = "\n--\n";
  std::string_view input(reinterpret_cast<const char*>(data), size);
  lockstep::logs::Importer importer;
  for (int file = 0; file < 4 && !input.empty(); ++file) {
    std::string_view bytes = input.substr(0, input.find(kSeparator));
    input.remove_prefix(std::min(input.size(), bytes.size() + kSeparator.size()));
    lockstep::logs::ByteStream stream([&](char* buffer, size_t wanted) {
      const size_t read = bytes.copy(buffer, wanted);
      bytes.remove_prefix(read);
      return read;
    });
    importer.Add("rank" + std::to_string(file), stream);
  }
  lockstep::Engine engine;
  importer.Analyse(engine);
  lockstep::Redactor redactor(true);
  engine.Findings(redactor);
  return 0;
}

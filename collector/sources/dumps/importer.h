#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "collector/engine/engine.h"
#include "collector/sources/dumps/jobs.h"

namespace lockstep::dumps {

// How much of a file LooksLikeDump needs. A first entry's frames may come before any telling key.
inline constexpr size_t kHeadBytes = size_t{64} << 10;

bool LooksLikeDump(std::string_view head);

// Takes files of any kind, and analyses the dumps among them. `fault` follows the file's name.
class Importer {
 public:
  // A dump that cannot be used.
  struct Refused {
    std::filesystem::path path;
    std::string fault;
  };
  // A file that is worth a word only if it is named like the dumps beside it, or if it
  // resembles one and there are none.
  struct PassedOver {
    std::filesystem::path path;
    std::string fault;
    bool resembles_dump = false;
  };
  using Reading = std::variant<PassedOver, Refused, DumpFile>;

  // Several threads may read at once, each with a document of its own to work in.
  Reading Read(const std::filesystem::path& path, std::string_view bytes, Document& document);
  void Add(Reading reading);
  void Add(const std::filesystem::path& path, std::string_view bytes) {
    Add(Read(path, bytes, document_));
  }
  void Refuse(const std::filesystem::path& path, std::string_view fault);

  bool empty() const { return files_.empty(); }

  // Empty if no file is a dump. Throws InputError if there are some, and none can be used.
  // `add_facts` lets another source speak before the checks run, and gives its limitations.
  std::optional<Report> Analyse(Engine& engine,
                                const std::function<std::vector<std::string>()>& add_facts = {});

 private:
  void RemarkOnPassedOver();

  Document document_;
  Catalogue catalogue_;
  std::deque<DumpFile> files_;
  std::vector<PassedOver> passed_over_;
  std::vector<std::string> remarks_;
};

}  // namespace lockstep::dumps

#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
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
  void Add(const std::filesystem::path& path, std::string_view bytes);
  // A dump that cannot be used.
  void Refuse(const std::filesystem::path& path, std::string_view fault);
  // A file that is worth a word only if it is named like the dumps beside it, or if it
  // resembles one and there are none.
  void PassOver(const std::filesystem::path& path, std::string fault, bool resembles_dump = false);

  bool empty() const { return files_.empty(); }

  // Empty if no file is a dump. Throws InputError if there are some, and none can be used.
  // `add_facts` lets another source speak before the checks run, and gives its limitations.
  std::optional<Report> Analyse(Engine& engine,
                                const std::function<std::vector<std::string>()>& add_facts = {});

 private:
  struct PassedOver {
    std::filesystem::path path;
    std::string fault;
    bool resembles_dump = false;
  };

  void RemarkOnPassedOver();

  Document document_;
  Catalogue catalogue_;
  std::deque<DumpFile> files_;
  std::vector<PassedOver> passed_over_;
  std::vector<std::string> remarks_;
};

}  // namespace lockstep::dumps

#include "collector/sources/dumps/file_name.h"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "collector/sources/dumps/bounds.h"

namespace lockstep::dumps {
namespace {

constexpr std::string_view kDigits = "0123456789";

// "Copy of rank_3 (2).json.bak" is "rank_3".
std::string Stem(std::string name) {
  for (char& letter : name) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  if (name.starts_with("copy of ")) name.erase(0, std::string_view("copy of ").size());
  const size_t first_digit = name.find_first_of(kDigits);
  for (const std::string_view mark : {"(", "copy", ".json", ".pkl", ".pickle", ".bak", "~"}) {
    name.resize(std::min(name.size(), name.find(mark, first_digit)));
  }
  name.resize(name.find_last_not_of(" -_") + 1);
  return name;
}

// Where the digits after the last "rank" begin.
size_t FindAfterRank(std::string_view stem) {
  constexpr std::string_view kWord = "rank";
  const size_t word = stem.rfind(kWord);
  if (word == stem.npos) return word;
  const size_t at = stem.find_first_not_of(" -_=.", word + kWord.size());
  return at != stem.npos && kDigits.find(stem[at]) != kDigits.npos ? at : stem.npos;
}

size_t FindLastNumber(std::string_view stem) {
  const size_t last = stem.find_last_of(kDigits);
  return last == stem.npos ? last : stem.find_last_not_of(kDigits, last) + 1;
}

std::optional<Rank> RankInStemAt(std::string_view stem, size_t at) {
  Rank rank = 0;
  if (at == stem.npos || std::from_chars(stem.begin() + at, stem.end(), rank).ec != std::errc{}) {
    return std::nullopt;
  }
  return rank < kMaxRanks ? std::optional(rank) : std::nullopt;
}

}  // namespace

FileName ParseFileName(const std::filesystem::path& path) {
  const std::string stem = Stem(path.filename());
  const std::filesystem::path folder = path.parent_path();
  size_t at = FindAfterRank(stem);
  if (at == stem.npos) {
    const std::string parent = Stem(folder.filename());
    if (const std::optional<Rank> rank = RankInStemAt(parent, FindAfterRank(parent));
        rank && stem.find_first_of(kDigits) == stem.npos) {
      return {rank, folder.parent_path(), stem};
    }
    at = FindLastNumber(stem);
  }
  const std::optional<Rank> rank = RankInStemAt(stem, at);
  if (!rank) return {std::nullopt, folder, stem};
  const size_t end = std::min(stem.size(), stem.find_first_not_of(kDigits, at));
  return {rank, folder, stem.substr(0, at) + stem.substr(end)};
}

}  // namespace lockstep::dumps

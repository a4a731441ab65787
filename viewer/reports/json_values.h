#pragma once

#include <nlohmann/json.hpp>

#include "collector/wording/finding.h"

// For the JSON report and the page's data alone, since this library is slow to compile.
namespace lockstep {

using Json = nlohmann::ordered_json;

template <typename Items, typename Convert>
Json Each(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json CodeJson(const CodeLine& code);
Json FindingJson(const Finding& finding);
Json SlowdownJson(const Slowdown& slowdown);
// In ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& json, int indent = -1);

}  // namespace lockstep

#pragma once

#include <string>
#include <vector>

#include "collector/views/overview.h"
#include "viewer/reports/columns.h"

namespace lockstep {

// "512 B", "4.1 kB", "1.2 GB"
std::string NameBytes(uint64_t bytes);
// Finer than NameDuration: "250 us", "1.2 ms", "3.4 s"
std::string NameTime(Micros time);

// The top of one of the overview's lists, in words.
struct OverviewTable {
  Row heads;
  std::vector<Row> rows;
  unsigned number_columns = 0;  // A bit for each.
  std::string rest;             // "and 3 more groups", or empty.
};

OverviewTable GroupTable(const Overview& overview, size_t max_rows);
OverviewTable SiteTable(const Overview& overview, size_t max_rows);
OverviewTable WaitingTable(const Overview& overview, size_t max_rows);

// The three tables, each followed by an empty line.
std::string OverviewText(const Overview& overview);

}  // namespace lockstep

#include "viewer/doctor/checkup.h"

#include <algorithm>

#include "collector/wording/phrases.h"
#include "viewer/reports/text_report.h"

namespace lockstep::doctor {
namespace {

std::string SightTable(const std::vector<Sight>& sights) {
  std::vector<Row> rows{{"Seen"}};
  for (const Sight& sight : sights) rows.front().push_back(sight.backend);
  for (const auto& [name, aspect] : {std::pair{"calls", &Sight::calls},
                                     {"shapes", &Sight::shapes},
                                     {"Python lines", &Sight::lines},
                                     {"keys", &Sight::keys},
                                     {"completion", &Sight::completion}}) {
    Row& row = rows.emplace_back(Row{name});
    for (const Sight& sight : sights) {
      const Seen seen = sight.*aspect;
      row.emplace_back(seen == Seen::kYes ? "yes" : seen == Seen::kNo ? "no" : "untested");
    }
  }
  return Columns(rows, "");
}

std::string RemarkText(const Remark& remark) {
  std::string text = (remark.is_problem ? "problem: " : "note: ") + Printable(remark.text) + "\n";
  for (const std::string& line : remark.output) text += "  | " + Printable(line) + "\n";
  return remark.fix.empty() ? text : text + Paragraph(remark.fix);
}

}  // namespace

std::string CheckupText(const Checkup& checkup) {
  std::string text = Columns(checkup.parts, "") + "\n";
  if (!checkup.sights.empty()) text += SightTable(checkup.sights) + "\n";
  std::vector<Remark> remarks = checkup.remarks;
  std::ranges::stable_sort(remarks, std::greater{}, &Remark::is_problem);
  for (const Remark& remark : remarks) text += RemarkText(remark) + "\n";
  const auto problems = std::ranges::count_if(remarks, &Remark::is_problem);
  return text + (problems == 0 ? "No problems" : Count(problems, "problem")) + " found.\n";
}

}  // namespace lockstep::doctor

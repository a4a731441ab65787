#include "viewer/reports/junit_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "collector/wording/phrases.h"
#include "viewer/reports/json_values.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

// For an attribute or for text. XML has no way to write control characters, U+FFFE or U+FFFF.
std::string XmlLine(std::string_view line) {
  const std::string valid = Json::parse(Dump(Printable(line))).get<std::string>();
  std::string xml;
  for (size_t i = 0; i < valid.size(); ++i) {
    if (valid.compare(i, 3, "\xef\xbf\xbe") == 0 || valid.compare(i, 3, "\xef\xbf\xbf") == 0) {
      xml += "\xef\xbf\xbd";
      i += 2;
    } else if (std::string_view("<>&\"").find(valid[i]) != std::string_view::npos) {
      xml += fmt::format("&#{};", static_cast<int>(valid[i]));
    } else {
      xml += valid[i];
    }
  }
  return xml;
}

std::string XmlLines(std::string_view text) {
  std::string xml;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    xml += XmlLine(text.substr(0, end)) + "\n";
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return xml;
}

struct CaseName {
  std::string classname;
  std::string name;
  auto operator<=>(const CaseName&) const = default;
};

// As pytest names "tests/test_a.py::TestB::test_c[d]": "tests.test_a.TestB" and "test_c[d]".
CaseName NameAfterTest(const std::string& test) {
  const size_t last = test.rfind("::", test.find('['));
  if (last == test.npos) return {"lockstep", test};
  std::string classname = test.substr(0, last);
  if (const size_t end = std::min(classname.find("::"), last);
      classname.substr(0, end).ends_with(".py"))
    classname.erase(end - 3, 3);
  for (size_t at = 0; (at = classname.find("::")) != classname.npos;) classname.replace(at, 2, ".");
  std::ranges::replace(classname, '/', '.');
  return {classname, test.substr(last + 2)};
}

// CI servers follow a case from run to run by its name, and drop a second case of the same name.
CaseName NameCase(const Finding& finding, std::set<CaseName>& taken) {
  const std::string place = finding.sites.empty() ? "" : " at " + Where(finding.sites[0].code);
  const CaseName base = finding.test.empty()
                            ? CaseName{"lockstep", std::string(NameOf(finding.kind)) + place}
                            : NameAfterTest(finding.test);
  CaseName name = base;
  for (int count = 2; !taken.insert(name).second; ++count)
    name.name = fmt::format("{} ({})", base.name, count);
  return name;
}

std::string FindingCase(const Finding& finding, const CaseName& name, bool fails) {
  std::string place;
  if (!finding.sites.empty() && finding.sites[0].code.line != 0) {
    const CodeLine& code = finding.sites[0].code;
    place = fmt::format(R"( file="{}" line="{}")", XmlLine(code.file), code.line);
  }
  const std::string text = XmlLines(Headline(finding) + "\n" + Body(finding));
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\"{}>\n      {}\n    </testcase>\n",
                     XmlLine(name.classname), XmlLine(name.name), place,
                     fails ? fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                                         NameOf(finding.kind), XmlLine(finding.summary), text)
                           : fmt::format("<system-out>{}</system-out>", text));
}

}  // namespace

std::string JunitReport(const Report& report, Severity fails_on) {
  const bool is_skipped = report.verdict == Verdict::kUnknown;
  std::string cases = fmt::format(
      "    <testcase classname=\"lockstep\" name=\"calls were recorded\">\n"
      "      {}<system-out>{}</system-out>\n    </testcase>\n",
      is_skipped ? R"(<skipped message="no collective was seen"/>)" : "",
      XmlLines(Outcome(report)));
  std::set<CaseName> taken;
  size_t failures = 0;
  for (const Finding& finding : report.findings) {
    const bool fails = finding.severity <= fails_on;
    failures += fails;
    cases += FindingCase(finding, NameCase(finding, taken), fails);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"lockstep\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n"
      "{}  </testsuite>\n</testsuites>\n",
      report.findings.size() + 1, failures, is_skipped ? 1 : 0, cases);
}

}  // namespace lockstep

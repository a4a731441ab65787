#pragma once

#include <string>
#include <vector>

#include "viewer/reports/columns.h"

// What `lockstep doctor` has found. All text may hold another program's, unescaped.
namespace lockstep::doctor {

enum class Seen { kYes, kNo, kUntested };

// What is recorded of the calls on one backend.
struct Sight {
  std::string backend;
  Seen calls = Seen::kUntested;
  Seen shapes = Seen::kUntested;
  Seen lines = Seen::kUntested;
  Seen keys = Seen::kUntested;
  Seen completion = Seen::kUntested;
};

struct Remark {
  bool is_problem = false;
  std::string text;
  std::string fix;
  std::vector<std::string> output;  // Of the program that failed.
};

struct Checkup {
  void AddProblem(std::string text, std::string fix, std::vector<std::string> output = {}) {
    remarks.push_back({true, std::move(text), std::move(fix), std::move(output)});
  }
  void AddNote(std::string text, std::string fix = "") {
    remarks.push_back({false, std::move(text), std::move(fix)});
  }

  std::vector<Row> parts;  // A name, a version or state, and a place.
  std::vector<Sight> sights;
  std::vector<Remark> remarks;
};

std::string CheckupText(const Checkup& checkup);

}  // namespace lockstep::doctor

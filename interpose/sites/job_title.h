// What people call a job. It only labels, and need not be the job's alone.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lockstep {

struct JobTitle {
  std::string script;        // "train.py", a module's name or a program's.
  std::string scheduler_id;  // "Slurm 4711", or empty.
};

// Of the process with this folder in /proc. Empty if the user has named the job with LOCKSTEP_JOB.
JobTitle ReadJobTitle(std::string folder, const std::function<std::string(const char*)>& variable);

// `arguments` are separated by NUL. Empty for a worker that Python's multiprocessing started.
std::string ScriptIn(std::string_view arguments);

}  // namespace lockstep

#pragma once

#include <string>
#include <string_view>

namespace lockstep {

// Makes a code object's file name absolute. Names such as "<string>" are kept.
std::string AbsoluteSourcePath(std::string file);

// Whether the file is outside torch, pytest and the standard library of Python 3.`minor`.
bool IsUserFile(std::string_view absolute_file, int minor);

// Whether such a file belongs to an installed package, or was generated as the job ran.
bool IsFrameworkFile(std::string_view absolute_file);

}  // namespace lockstep

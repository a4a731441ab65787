// Written by scripts/generate-python-layouts. Do not edit.
#pragma once

#include "interpose/sites/layouts/python_layout.h"

namespace lockstep {

inline constexpr PythonLayout kCPython39 = {
    .minor = 9,
    .interpreter_threads = 8,
    .thread_next = 8,
    .thread_handle = 176,
    .thread_frame = 24,
    .thread_handled = 144,
    .handled_value = 8,
    .handled_previous = 24,
    .exception_traceback = 32,
    .frame_previous = 24,
    .frame_code = 32,
    .frame_position = 104,
    .frame_globals = 48,
    .frame_names = 56,
    .frame_slots = 360,
    .code_size = 176,
    .code_file = 104,
    .code_name = 112,
    .code_first_line = 40,
    .code_arguments = 16,
    .code_keyword_arguments = 24,
    .code_bytecode = 48,
    .code_line_table = 120,
    .code_names = 64,
    .code_slot_names = 72,
    .code_cell_names = 88,
    .code_free_names = 80,
    .tuple_items = 24,
    .ascii_characters = 48,
    .wide_characters = 72,
    .ops = OpTable({
        {1, Op::kPopTop},
        {9, Op::kNop},
        {90, Op::kStoreName},
        {92, Op::kUnpackSequence},
        {93, Op::kForIter},
        {94, Op::kUnpackEx},
        {97, Op::kStoreGlobal},
        {125, Op::kStoreFast},
        {137, Op::kStoreDeref},
        {144, Op::kExtendedArg},
    }),
};

}  // namespace lockstep

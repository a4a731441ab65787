add_library(lockstep_collector STATIC
  engine.cc finding.cc ledger.cc phrases.cc
  checks/alignment.cc checks/blame.cc checks/cycle_blame.cc checks/describe.cc checks/divergence.cc
  checks/ending_text.cc checks/endings.cc checks/fate.cc checks/habit.cc checks/hazards.cc
  checks/keys.cc checks/membership.cc checks/needs.cc checks/program_order.cc checks/story_text.cc
  checks/wait_causes.cc checks/wait_graph.cc checks/wait_text.cc checks/waits.cc
  model/call.cc model/leaps.cc model/matching.cc model/roster.cc model/site.cc
  sources/definitions.cc sources/live.cc sources/replay.cc sources/stream_reader.cc)
target_link_libraries(lockstep_collector PUBLIC lockstep_proto fmt::fmt)

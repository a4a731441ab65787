#include "interpose/ring/notes.h"

#include "proto/plain_codec.h"

namespace lockstep {

LOCKSTEP_FIELDS(PythonFrame, file, function, line, loops)
LOCKSTEP_FIELDS(StackLabel, frame, name, label_value)
LOCKSTEP_FIELDS(PlainValue, frame, name, text, is_length)
LOCKSTEP_FIELDS(CallStack, frames, labels, native, values)
LOCKSTEP_FIELDS(LabelName, frame, name, role)
LOCKSTEP_FIELDS(HandledException, type, raised_at, message)
LOCKSTEP_FIELDS(SiteDefinition, frames, label_names, native, handled)
LOCKSTEP_FIELDS(StackSlice, pc, sp, bytes)
LOCKSTEP_FIELDS(GroupLabel, name, whole_world, members, timeout_ms, description)
LOCKSTEP_FIELDS(note::Site, id, definition)
LOCKSTEP_FIELDS(note::Text, id, text)
LOCKSTEP_FIELDS(note::Generation, first_id)
LOCKSTEP_FIELDS(note::Modules, maps)
LOCKSTEP_FIELDS(note::Identity, rank, world_size, source, job, restart_count, torch_version,
                job_is_allocation, launch, max_restarts, script, scheduler_id)
LOCKSTEP_FIELDS(note::Group, id, backend, key, generation, rank, size, label, parent, ambiguous,
                stack, awaits_alias, store_host, store_prefixes)
LOCKSTEP_FIELDS(note::GroupAlias, key, same_as)
LOCKSTEP_FIELDS(note::Join, group, thread, stack, peer, nonblocking)
LOCKSTEP_FIELDS(note::JoinEnd, group, failed)
LOCKSTEP_FIELDS(note::Close, group, aborted, stack, thread, operation, live_graphs, graph_stack,
                waits_for_host_peers, handled)
LOCKSTEP_FIELDS(note::CloseEnd, group)
LOCKSTEP_FIELDS(note::DeviceFault, code, name, device)
LOCKSTEP_FIELDS(note::SampledThread, thread, main, activity, stack, slice)
LOCKSTEP_FIELDS(note::Stacks, threads)
LOCKSTEP_FIELDS(note::SampledStack, id, frames)
LOCKSTEP_FIELDS(note::Exception, type, message, stack)
LOCKSTEP_FIELDS(note::Limitation, text)
LOCKSTEP_FIELDS(note::Unseen, library)
LOCKSTEP_FIELDS(note::CurrentTest, name, inherited)
LOCKSTEP_FIELDS(note::GuardStop, group, position, reason, key_name)

std::string EncodeNote(const Note& note) {
  PlainEncoder encoder;
  encoder.Put(note);
  return encoder.Take();
}

std::optional<Note> DecodeNote(std::string_view bytes) {
  PlainDecoder decoder(bytes);
  Note note;
  decoder.Get(note);
  if (!decoder.whole()) return std::nullopt;
  return note;
}

}  // namespace lockstep

#include "interpose/sites/labels.h"

namespace lockstep {

[[gnu::hot]] Object ValueInDict(const Python& python, const RawFrame& frame,
                                const LabelSource& source) {
  const ObjectReader reader(python, Memory::Direct());
  const PythonLayout& layout = python.layout;
  const bool global = source.variable.place == Variable::Place::kGlobals;
  const Object dict =
      reader.Reference(frame.frame + (global ? layout.frame_globals : layout.frame_names));
  if (reader.TypeOf(dict) != python.dict_type) return 0;
  const Object names = reader.Reference(frame.code + layout.code_names);
  const Object name = reader.Reference(names + layout.tuple_items + 8 * source.variable.index);

  // Names are interned, so comparing addresses is enough. It also leaves other keys untouched,
  // which the holder of the GIL may be freeing.
  const std::atomic_ref<uint16_t> last_position(source.dict_position);
  ssize_t position = last_position.load(std::memory_order_relaxed);
  Object key = 0;
  Object value = 0;
  if (python.dict_next(dict, &position, &key, &value) != 0 && key == name) return value;
  for (position = 0; python.dict_next(dict, &position, &key, &value) != 0;) {
    if (key != name) continue;
    last_position.store(position - 1, std::memory_order_relaxed);
    return value;
  }
  return 0;
}

}  // namespace lockstep

#include "collector/model/site.h"

#include <algorithm>

namespace lockstep {

bool IsFrameworks(const Label& label, const Site& site) {
  return label.frame < site.frames.size() &&
         site.frames[label.frame]->origin > site.cited()->origin;
}

std::vector<Secret> PartsOf(const Label& list) {
  std::vector<Secret> parts;
  const std::string& text = list.text->Reveal();
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\x1f', start), text.size());
    parts.emplace_back(text.substr(start, end - start));
  }
  return parts;
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool IsNamedBy(std::string_view file, uint32_t line, std::string_view file_and_line) {
  const std::string place = "/" + std::string(file) + ":" + std::to_string(line);
  return place.ends_with("/" + std::string(file_and_line));
}

uint64_t Site::CitedLine() const {
  const Frame* frame = cited();
  if (frame == nullptr) return 0;
  return frame->line != 0 ? Mix(frame->line, BaseName(frame->file))
                          : Mix(Mix(0, frame->function), BaseName(frame->module));
}

bool Site::Passes(std::string_view file_and_line) const {
  return std::ranges::any_of(own, [&](uint32_t index) {
    return IsNamedBy(frames[index]->file, frames[index]->line, file_and_line);
  });
}

Site::Site(std::vector<Interned<Frame>> stack) : frames(std::move(stack)) {
  // Below Python, native frames differ with the interpreter's warm-up and say nothing of the job.
  const auto python_frames =
      std::ranges::count_if(frames, [](const auto& frame) { return frame->module.empty(); });
  const uint32_t considered = python_frames > 0 ? python_frames : frames.size();
  for (uint32_t i = 0; i < considered; ++i) {
    if (frames[i]->origin != Frame::Origin::kRuntime) own.push_back(i);
  }
  if (own.empty()) {
    for (uint32_t i = 0; i < considered; ++i) own.push_back(i);
  }
  if (own.empty()) return;
  cited_index = *std::ranges::min_element(own, {}, [&](uint32_t i) { return frames[i]->origin; });
  for (const uint32_t i : own) {
    path = Mix(Mix(Mix(path, BaseName(frames[i]->file)), frames[i]->function), frames[i]->line);
  }
}

}  // namespace lockstep

#pragma once

#include <optional>

#include "viewer/console/screen/text.h"

struct screen;

namespace lockstep::console {

// The screen, while it lives. Only its source file knows ncurses, whose macros take common words.
class Terminal {
 public:
  // Throws InputError if TERM names none that can be drawn on.
  Terminal();
  Terminal(const Terminal&) = delete;
  ~Terminal();

  int width() const;
  int height() const;
  void Show(const Lines& screenful);
  // Makes the next Show draw everything, over whatever else has been printed.
  void Repaint();
  // Does not block. A new size comes as kOtherKey.
  std::optional<int> NextKey();

 private:
  screen* screen_ = nullptr;
  bool is_coloured_ = false;
};

}  // namespace lockstep::console

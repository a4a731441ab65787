#include "viewer/console/screen/terminal.h"

#include <cstdlib>
#include <string>

#include "proto/environment.h"
#include "proto/format.h"
#include "viewer/console/screen/keys.h"

#define NCURSES_NOMACROS
#include <curses.h>

namespace lockstep::console {
namespace {

constexpr int kEscapeDelayMs = 50;
constexpr int kControlL = 12;

short PairOf(Style style) { return static_cast<short>(style); }

attr_t AttributesOf(const Glyph& glyph) {
  const attr_t selection = glyph.is_selected ? A_REVERSE : A_NORMAL;
  if (glyph.style == Style::kFaint) return selection | A_DIM;
  const bool is_bold = glyph.style == Style::kStrong || glyph.style >= Style::kWarning;
  return is_bold ? selection | A_BOLD : selection;
}

// The ncurses in a wheel or tarball does not know where this host describes its terminals.
SCREEN* OpenScreen() {
  const std::string folders =
      Variable("TERMINFO_DIRS") + ":/etc/terminfo:/lib/terminfo:/usr/share/terminfo";
  setenv("TERMINFO_DIRS", folders.c_str(), 1);
  return newterm(nullptr, stdout, stdin);
}

}  // namespace

Terminal::Terminal() : screen_(OpenScreen()) {
  if (screen_ == nullptr || tigetstr("cup") == nullptr) {
    if (screen_ != nullptr) endwin();
    throw InputError("cannot draw on a terminal of type '" + Variable("TERM") +
                     "'; set TERM=xterm, or add `| cat` for a snapshot");
  }
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(kEscapeDelayMs);
  is_coloured_ = has_colors() && Variable("NO_COLOR").empty();
  if (!is_coloured_) return;
  start_color();
  use_default_colors();
  init_pair(PairOf(Style::kGood), COLOR_GREEN, -1);
  init_pair(PairOf(Style::kWaiting), COLOR_CYAN, -1);
  init_pair(PairOf(Style::kWarning), COLOR_YELLOW, -1);
  init_pair(PairOf(Style::kError), COLOR_RED, -1);
}

Terminal::~Terminal() {
  endwin();
  delscreen(screen_);
}

int Terminal::width() const { return COLS; }

int Terminal::height() const { return LINES; }

void Terminal::Show(const Lines& screenful) {
  erase();
  for (int row = 0; row < std::ssize(screenful); ++row) {
    move(row, 0);
    for (const Glyph& glyph : screenful[row].glyphs()) {
      const bool has_colour = is_coloured_ && glyph.style >= Style::kGood;
      attr_set(AttributesOf(glyph), has_colour ? PairOf(glyph.style) : short{0}, nullptr);
      addnwstr(&glyph.letter, 1);
    }
  }
  refresh();
}

void Terminal::Repaint() { clearok(curscr, true); }

std::optional<int> Terminal::NextKey() {
  switch (const int key = getch()) {
    case ERR:
      return std::nullopt;
    case KEY_UP:
      return kUp;
    case KEY_DOWN:
      return kDown;
    case KEY_LEFT:
      return kLeft;
    case KEY_RIGHT:
      return kRight;
    case KEY_PPAGE:
      return kPageUp;
    case KEY_NPAGE:
      return kPageDown;
    case KEY_HOME:
      return kHome;
    case KEY_END:
      return kEnd;
    case KEY_ENTER:
      return kEnter;
    case KEY_BTAB:
      return kTab;
    case KEY_BACKSPACE:
    case '\b':
    case 0x7f:
      return kBackspace;
    case kControlL:
      Repaint();
      return kOtherKey;
    default:
      return key < 0x80 ? key : kOtherKey;
  }
}

}  // namespace lockstep::console

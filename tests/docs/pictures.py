"""Takes the manual's pictures, from a recorded console and from the HTML report in Chromium."""

from __future__ import annotations

import html
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright
from reports.command import lockstep
from shim.harness import BUILD

COLUMNS = 80
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 12
BACKGROUND, PLAIN, FAINT = "#1b1e23", "#e6e6e6", "#8b919a"
COLOURS = {31: "#ff6b6b", 32: "#7bd88f", 33: "#f5c451", 34: "#6cb6ff", 35: "#d2a8ff", 36: "#5ad4e6"}
BOLD, DIM, REVERSE, DEFAULT_COLOUR = 1, 2, 7, 39


def runs_of(screen: str) -> Iterator[tuple[int, int, str, set[int]]]:
    """The row, column, text and SGR codes of each piece of `tmux capture-pane -e`."""
    codes: set[int] = set()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for escape, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if text:
                yield row, column, text, set(codes)
                column += len(text)
                continue
            for code in map(int, (escape or "0").split(";")):
                if code == 0:
                    codes.clear()
                elif code in COLOURS or code == DEFAULT_COLOUR:
                    codes -= COLOURS.keys()
                codes.add(code)


def as_svg(screen: str) -> str:
    shapes = []
    for row, column, text, codes in runs_of(screen):
        colour = next((COLOURS[code] for code in codes if code in COLOURS), None)
        colour = colour or (FAINT if DIM in codes else PLAIN)
        left, top = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
        if REVERSE in codes:
            shapes.append(
                f'<rect x="{left:.1f}" y="{top}" width="{len(text) * CELL_WIDTH:.1f}" '
                f'height="{CELL_HEIGHT}" fill="{colour}"/>'
            )
            colour = BACKGROUND
        weight = ' font-weight="bold"' if BOLD in codes else ""
        for words in re.finditer(r"\S+( \S+)*", text):  # SVG would merge the spaces between these.
            shapes.append(
                f'<text x="{left + words.start() * CELL_WIDTH:.1f}" y="{top + 14}" '
                f'textLength="{len(words[0]) * CELL_WIDTH:.1f}" fill="{colour}"{weight}>'
                f"{html.escape(words[0])}</text>"
            )
    width = round(2 * MARGIN + COLUMNS * CELL_WIDTH)
    height = 2 * MARGIN + len(screen.splitlines()) * CELL_HEIGHT
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            'font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="14">',
            f'<rect width="{width}" height="{height}" rx="6" fill="{BACKGROUND}"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def draw(recordings: Path, images: Path) -> None:
    screen = re.sub(r"\n{3,}", "\n\n", (recordings / "console.screen").read_text())
    (images / "console.svg").write_text(as_svg(screen))

    simulated = recordings / "simulated"
    simulated.mkdir()
    write_job = [BUILD / "tests/bin/write_job", simulated, "4096", "45", "slow", "node"]
    subprocess.run(write_job, check=True)
    lockstep("analyze", simulated, "-o", recordings / "steps.html")
    lockstep("analyze", recordings / "trace", "-o", recordings / "report.html", status=1)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 1200})
        page.goto((recordings / "report.html").as_uri())
        bottom = page.locator("#steps").bounding_box()["y"]
        cause = {"x": 0, "y": 0, "width": 1100, "height": bottom - 8}
        page.screenshot(path=images / "report.png", clip=cause)
        page.goto((recordings / "steps.html").as_uri())
        page.locator("#steps").screenshot(path=images / "steps.png")

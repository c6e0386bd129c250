"""Films the tutorial for the README: `python -m docs.scripts.picture FONT_FOLDER`.

The model is scripted; the screen, the files, the commands and the counts are real.
The folder must hold DejaVu Sans Mono.
"""

import os
import sys
import time
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from benchmarks.stage import stage
from tests.tutorial import Reader

TARGET = Path(__file__).resolve().parent.parent / "session.gif"
BACKGROUND, FOREGROUND = "#16181f", "#d5dae6"
FONT_SIZE, CELL_WIDTH, CELL_HEIGHT, MARGIN = 15, 9, 19, 12  # in pixels
TYPING_MS, TYPED_MS, READING_MS = 90, 900, 3000
KEYS_A_FRAME = 5


def draw(cells, faces):
    """Return a picture of the screen's cells. `faces` are the regular and the bold font."""
    size = (len(cells[0]) * CELL_WIDTH + 2 * MARGIN, len(cells) * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, BACKGROUND)
    pen = ImageDraw.Draw(image)
    placed = [
        (cell, MARGIN + x * CELL_WIDTH, MARGIN + y * CELL_HEIGHT)
        for y, row in enumerate(cells)
        for x, cell in enumerate(row)
    ]
    for cell, left, top in placed:
        if cell.bg != "default":
            pen.rectangle((left, top, left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1), f"#{cell.bg}")
    for cell, left, top in placed:
        colour = FOREGROUND if cell.fg == "default" else f"#{cell.fg}"
        if cell.data == "│":  # the font's own leaves gaps between the rows
            middle = left + CELL_WIDTH // 2
            pen.line((middle, top, middle, top + CELL_HEIGHT), colour)
        else:
            pen.text((left, top), cell.data, colour, faces[cell.bold])
    return image


def with_one_palette(images):
    """Reduce the images to the same colours, so that nothing flickers and a frame stores only what has changed."""
    width, height = images[0].size
    strip = Image.new("RGB", (width, height * len(images)))
    for number, image in enumerate(images):
        strip.paste(image, (0, number * height))
    palette = strip.quantize(255, Image.Quantize.MAXCOVERAGE)
    return [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]


class FilmedReader(Reader):
    """Keeps a frame while it types, and one of each screen that the tutorial shows, until the user leaves."""

    def __init__(self, server):
        super().__init__(server, PROMPT_TOOLKIT_COLOR_DEPTH="DEPTH_24_BIT")
        self.frames = []  # the cells, and for how many milliseconds they are shown
        self.filming = True

    def keep_frame(self, milliseconds):
        if self.filming:
            time.sleep(0.3 if milliseconds == TYPING_MS else 1)  # for the screen to settle
            self.frames.append((self.terminal.frame().cells, milliseconds))

    def send(self, line):
        if line == "/quit":
            self.filming = False
        for start in range(0, len(line), KEYS_A_FRAME):
            self.terminal.type(line[start : start + KEYS_A_FRAME])
            self.keep_frame(TYPING_MS)
        self.keep_frame(TYPED_MS)
        self.terminal.type("\r")

    def read(self, lines):
        super().read(lines)
        self.keep_frame(READING_MS)


def main(fonts):
    faces = [ImageFont.truetype(fonts / f"DejaVuSansMono{style}.ttf", FONT_SIZE) for style in ("", "-Bold")]
    with stage() as scene:
        del os.environ["PANELDECK_HOME"]  # the screen then names the usual folders, under the scratch home
        reader = FilmedReader(scene.server)
        reader.play()
    first, *others = with_one_palette([draw(cells, faces) for cells, _ in reader.frames])
    durations = [milliseconds for _, milliseconds in reader.frames]
    first.save(TARGET, save_all=True, append_images=others, duration=durations, loop=0, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

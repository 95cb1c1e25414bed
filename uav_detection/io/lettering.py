"""Text in any script as pixels. OpenCV's fonts draw most scripts as question marks."""

from __future__ import annotations

import functools
import subprocess
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

LINE_HEIGHT = 18  # at a scale of 1
_MARGIN, _DESCENT = 4, 5


@functools.cache
def _font_with(characters: frozenset[str]) -> tuple[str, int] | None:
    """The file and index of an installed font that has all of these."""
    charset = " ".join(f"{ord(each):x}" for each in characters)
    with suppress(FileNotFoundError):  # a small container has no fontconfig
        command = ["fc-list", "--format", "%{index} %{file}\n", f":scalable=true:charset={charset}"]
        fonts = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        if fonts:  # the regular face has the shortest name
            index, file = min(fonts, key=lambda line: (len(line), line)).split(" ", 1)
            return file, int(index)
    return None


def _with_font(text: str, scale: int, file: str, index: int) -> NDArray[np.uint8]:
    from PIL import Image, ImageDraw, ImageFont  # slow to import

    font = ImageFont.truetype(file, 13 * scale, index)
    strip = Image.new("L", (round(font.getlength(text)) + 2 * _MARGIN * scale, LINE_HEIGHT * scale))
    origin = _MARGIN * scale, (LINE_HEIGHT - _DESCENT) * scale
    ImageDraw.Draw(strip).text(origin, text, 255, font, anchor="ls")
    return np.asarray(strip)


@functools.lru_cache(256)
def lettering(text: str, scale: int) -> NDArray[np.uint8]:
    """One line, white on black. What no installed font has is spelt in Latin letters."""
    text = " ".join(text.split())
    if not text.isascii():
        if font := _font_with(frozenset(text)):
            return _with_font(text, scale, *font)
        from anyascii import anyascii

        text = anyascii(text)
    face, size = cv2.FONT_HERSHEY_SIMPLEX, 0.45 * scale
    (width, _), _ = cv2.getTextSize(text, face, size, scale)
    strip = np.zeros((LINE_HEIGHT * scale, width + 2 * _MARGIN * scale), np.uint8)
    origin = _MARGIN * scale, (LINE_HEIGHT - _DESCENT) * scale
    cv2.putText(strip, text, origin, face, size, (255,), scale, cv2.LINE_AA)
    return strip

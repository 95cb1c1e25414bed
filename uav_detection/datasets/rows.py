"""Label files that hold a row of numbers on each line."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from uav_detection.core.files import read_text
from uav_detection.errors import UavDetectionError

Parsed = TypeVar("Parsed")

COMMAS = re.compile("[,;\t]")
SPACES = re.compile(r"\s+")
_BLANK = ",; \t"
_MAX_MEBIBYTES = 16
MAX_NUMBER = 1e6
BAD_ENTRY = (KeyError, ValueError, TypeError, AttributeError, OverflowError)  # of a JSON file


def explain_entry(error: Exception) -> object:
    return f"{error} is missing" if isinstance(error, KeyError) else error


def checked_numbers(fields: Sequence[str | float]) -> list[float]:
    numbers = [float(field) for field in fields]
    if not all(abs(number) < MAX_NUMBER for number in numbers):  # NaN fails this too
        raise ValueError("a number is out of range")
    return numbers


def corners(xywh: Sequence[float]) -> tuple[float, float, float, float]:
    left, top, width, height = xywh
    if width < 0 or height < 0:
        raise ValueError("the size is negative")
    return left, top, left + width, top + height


def first_row(path: Path) -> str:
    return read_text(path, _MAX_MEBIBYTES).strip(_BLANK + "\n").partition("\n")[0].strip()


def has_separators(files: Sequence[Path]) -> bool:
    """Whether these are VisDrone's files or YOLO's, whose fields have only spaces between them."""
    for path in files:
        if row := first_row(path):
            return len(COMMAS.split(row.strip(_BLANK))) > 7 or ("," in row and " " not in row)
    return True


def read_rows(
    path: Path,
    separator: re.Pattern[str],
    expected: str,
    parse: Callable[[list[float]], Parsed],
    count: int | None = None,
) -> list[Parsed]:
    """Each row through `parse`, whose ValueError is reported with the file and line."""
    rows = []
    for number, line in enumerate(read_text(path, _MAX_MEBIBYTES).split("\n"), 1):
        if not line.strip(_BLANK):
            continue
        try:
            fields = [field.strip('" ') for field in separator.split(line.rstrip(_BLANK).lstrip())]
            if count is not None and len(fields) != count:
                raise ValueError(f"found {len(fields)} fields")
            rows.append(parse(checked_numbers(fields)))
        except ValueError as error:
            raise UavDetectionError(
                f"{path}, line {number}: {error}. Expected rows of {expected}, "
                f"but got {line[:60]!r}."
            ) from error
    return rows

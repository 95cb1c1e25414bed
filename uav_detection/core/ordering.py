"""Natural order, in which `2.jpg` comes before `10.jpg`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")

_INTEGER, _DECIMAL = re.compile(r"(\d+)"), re.compile(r"(\d+(?:\.\d+)?)")
_COUNTS_AFTER_POINT = re.compile(r"\d\.\d+0(?!\d)")


def in_natural_order(items: Iterable[Item], path_of: Callable[[Item], Path | str]) -> list[Item]:
    """Folder by folder, with the numbers in a name compared by value.

    `0.25` comes before `0.5`, unless a name such as `1.10` shows that the point joins two counters.
    """
    pairs = [(Path(path_of(item)), item) for item in items]
    counters = any(_COUNTS_AFTER_POINT.search(path.stem) for path, _ in pairs)
    number = _INTEGER if counters else _DECIMAL

    def words(name: str) -> list[object]:
        parts = number.split(name.casefold())
        return [Decimal(each) if odd % 2 else each for odd, each in enumerate(parts)]

    def key(path: Path) -> tuple[object, ...]:
        folders = [(words(folder), folder) for folder in path.parent.parts]
        return folders, words(path.stem), path.name

    return [item for _, item in sorted(pairs, key=lambda pair: key(pair[0]))]

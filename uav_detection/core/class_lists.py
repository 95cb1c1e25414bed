"""Class names in options and parameters. A name may itself hold a comma or an equals sign."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from uav_detection.errors import UavDetectionError


def _take(text: str, stop: str, known: Iterable[str]) -> tuple[str, str]:
    """The name before `stop`, and the text after that. A known or quoted name may hold `stop`."""
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True))) or "(?!)"
    found = re.match(rf'\s*(?:({names})|"((?:[^"]|"")*)"|([^{stop}]*))\s*(?:{stop}|$)', text)
    assert found
    name = found[1] or (found[2] or "").replace('""', '"') or (found[3] or "").strip()
    return name, text[found.end() :]


def split_names(names: Sequence[str] | str | None, known: Sequence[str] = ()) -> tuple[str, ...]:
    """From a list, or from text with commas."""
    if not isinstance(names, str):
        return tuple(names or ())
    taken = []
    while names:
        name, names = _take(names, ",", known)
        taken.append(name)
    return tuple(filter(None, taken))


def parse_renames(pairs: Sequence[str] | str, known: Sequence[str] = ()) -> dict[str, str]:
    """From a list of OLD=NEW, or from one text with commas between them."""
    renames: dict[str, str] = {}
    stop = "," if isinstance(pairs, str) else "\0"
    for text in [pairs] if isinstance(pairs, str) else pairs:
        while text := text.lstrip(", "):
            old, text = _take(text, "=", known)
            new, text = _take(text, stop, known)
            if not (old and new) or renames.setdefault(old, new) != new:
                raise UavDetectionError("Rename each class on its own and once, as OLD=NEW.")
    return renames

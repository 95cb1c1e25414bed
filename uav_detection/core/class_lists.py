"""Class names in options and parameters. A name may itself hold a comma or an equals sign."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from uav_detection.errors import UavDetectionError, suggest

Renames = Mapping[str, str] | Sequence[str] | str | None
ClassConf = Mapping[str, float] | Sequence[str] | str | None
_OTHERS = "*"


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


def _parse_pairs(
    pairs: Sequence[str] | str | None, known: Sequence[str], rule: str
) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for text in [pairs] if isinstance(pairs, str) else pairs or ():
        while text := text.lstrip(", "):
            old, rest = _take(text, "=", known)
            has_sign = bool(rest) or text.endswith("=")
            # In a list's entry, a comma is part of the name unless another pair follows.
            more = isinstance(pairs, str) or re.search(",(.*=| *$)", rest)
            new, text = _take(rest, "," if more else "\0", known)
            if not (old and has_sign) or parsed.setdefault(old, new) != new:
                raise UavDetectionError(rule)
    return parsed


def parse_renames(pairs: Renames, known: Sequence[str] = ()) -> dict[str, str]:
    """From texts of OLD=NEW, with commas between them. An empty NEW drops the class."""
    if isinstance(pairs, Mapping):
        return dict(pairs)
    return _parse_pairs(pairs, known, "Rename each class on its own and once, as OLD=NEW.")


def parse_class_conf(pairs: ClassConf, known: Sequence[str]) -> dict[str, float]:
    """From texts of CLASS=THRESHOLD, with commas between them."""
    rule = "class_conf has each class once, with its threshold, as in car=0.6,van=0.4."
    parsed = pairs if isinstance(pairs, Mapping) else _parse_pairs(pairs, known, rule)
    try:
        return {name: float(parsed[name]) for name in parsed}
    except (ValueError, TypeError):
        raise UavDetectionError(rule) from None


def new_name(name: str, renames: Mapping[str, str]) -> str | None:
    """None if the class is dropped. `*` stands for each class that is no OLD and no NEW."""
    other = name if name in renames.values() else renames.get(_OTHERS, name)
    return renames.get(name, other) or None


def new_classes(classes: Iterable[str], renames: Mapping[str, str]) -> tuple[str, ...]:
    """Each in the place of the first class that it takes in."""
    return tuple(dict.fromkeys(filter(None, (new_name(name, renames) for name in classes))))


def check_renames(renames: Mapping[str, str], known: Collection[str]) -> None:
    for old, new in renames.items():
        if old != _OTHERS and old not in known:
            raise UavDetectionError(f"No class '{old}' to rename. {suggest(old, sorted(known))}")
        if not isinstance(new, str) or re.search(r"[\x00-\x1f]", new):  # ROS would cut at a NUL
            raise UavDetectionError(f"{new!r} cannot be the name of a class.")
    if known and not new_classes(known, renames):
        raise UavDetectionError("The renaming drops every class. Keep one, as in car=car.")


def renames_for(classes: Iterable[str], renames: Mapping[str, str]) -> str:
    """The text that does the same to these classes, and names no others."""
    pairs = ((name, new_name(name, renames) or "") for name in classes if renames)
    return ",".join("=".join(map(_quoted, pair)) for pair in pairs)


def class_conf_text(thresholds: Mapping[str, float]) -> str:
    """What `parse_class_conf` reads."""
    return ",".join(
        f"{name if re.fullmatch('[a-zA-Z0-9_-]+', name) else _quoted(name)}={conf:g}"
        for name, conf in thresholds.items()
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

"""Finding files whose suffix is in any case, as Windows and cameras write them."""

from __future__ import annotations

import itertools
from pathlib import Path


def in_any_case(path: Path) -> Path:
    """The file that differs from `path` only in its suffix's case, or else `path` itself."""
    if not path.suffix or path.exists():
        return path
    spellings = itertools.product(*({c.lower(), c.upper()} for c in path.suffix[:5]))
    candidates = (path.with_suffix("".join(each) + path.suffix[5:]) for each in spellings)
    return min((each for each in candidates if each.is_file()), default=path)


def files_ending(folder: Path, suffix: str, pattern: str = "*") -> list[Path]:
    """Those that match a glob pattern, without hidden ones such as macOS's `._` files."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() == suffix
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )

"""Where the package's own files live, and how files are written safely."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from uav_detection.errors import UavDetectionError


def shipped_folder(name: str) -> Path:
    """The folder `models` or `config`, in a checkout, a wheel or a colcon install."""
    package = Path(__file__).resolve().parents[1]
    candidates = [package / name]
    if (package.parent / "package.xml").is_file():
        candidates.append(package.parent / name)
    candidates += [prefix / "share" / "uav_detection" / name for prefix in package.parents]
    for folder in candidates:
        if folder.is_dir():
            return folder
    raise UavDetectionError(f"The installation at {package} has no '{name}' folder. Reinstall it.")


def cache_folder(name: str) -> Path:
    """A folder for files that can be made again."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = root / "uav_detection" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def read_text(path: Path, max_mebibytes: int) -> str:
    """A user's UTF-8 text file, with any byte order mark removed and every line ending as \\n."""
    if path.stat().st_size > max_mebibytes * 2**20:
        raise UavDetectionError(f"{path} is over the limit of {max_mebibytes} MiB for such a file.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UavDetectionError(
            f"{path}, line {line}: not UTF-8 text. Save it as UTF-8."
        ) from error


def parse_json(text: str, source: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UavDetectionError(f"{source} is not valid JSON: {error}") from error


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse files that would replace an input, one another, or unasked any other file."""
    protected, taken = {path.resolve() for path in inputs}, set()
    for path in outputs:
        resolved = path.resolve()
        if resolved in protected:
            raise UavDetectionError(f"{path} is an input. Choose another place for the output.")
        if resolved in taken:
            raise UavDetectionError(f"Two outputs would both be written to {path}.")
        if path.is_dir():
            raise UavDetectionError(f"{path} is a folder, and this output is a file.")
        if blocking := next((each for each in resolved.parents if each.is_file()), None):
            raise UavDetectionError(f"{path} cannot be written, because {blocking} is a file.")
        if not overwrite and path.is_file() and path.stat().st_size:
            raise UavDetectionError(f"{path} exists. Pass --overwrite to replace it.")
        taken.add(resolved)


@contextmanager
def atomic_path(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary path that replaces `path` only once the block has finished without error.

    A durable file is on the disk before it gets its name, because drones lose power.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        if durable:
            with partial.open("rb") as written:
                os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

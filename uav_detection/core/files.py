"""Where the package's own files live, and how files are written safely."""

from __future__ import annotations

import json
import mimetypes
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from uav_detection.errors import UavDetectionError

_FILE_KINDS = (  # which `mimetypes` may lack
    "apng avif dng exr jfif jp2 jxl raw webp flv h264 h265 hevc m2ts m4v mjpeg mjpg mkv mts ogv ts "
    "wmv bag db3 mcap geojson jsonl kml kmz log ndjson yaml yml"
)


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


def _why_unwritable(folder: Path) -> str | None:
    """Found by writing, since permissions say nothing of a full disk or a read-only mount."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"0")
    except OSError as error:
        return error.strerror
    return None


def expand_home(path: str | os.PathLike[str]) -> Path:
    """`~models/x` names no user, and so stays as it is. `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_folder(name: str) -> Path:
    """A folder for files that can be made again. A read-only home gets a temporary one."""
    with suppress(OSError, RuntimeError):  # the second, for a user with no home
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = root / "uav_detection" / name
        folder.mkdir(parents=True, exist_ok=True)
        if not _why_unwritable(folder):
            return folder
    root = Path(tempfile.gettempdir()) / f"uav_detection-{os.getuid()}"
    root.mkdir(0o700, exist_ok=True)
    if root.lstat().st_uid != os.getuid():  # whose engines must not be run
        raise UavDetectionError(
            f"{root} is another user's. Set XDG_CACHE_HOME to a folder of yours."
        )
    (root / name).mkdir(exist_ok=True)
    return root / name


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


def check_writable(folder: Path) -> None:
    """Refuse, before any work, a folder that cannot be made or written in."""
    existing = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if cause := _why_unwritable(existing):
        raise UavDetectionError(f"Cannot write in {existing}: {cause}.")


def check_is_folder(path: Path, remedy: str) -> None:
    """Refuse to make a folder whose name, such as `x.gif`, shows that a file was meant."""
    suffix = path.suffix.lower()
    if not path.is_dir() and (suffix in mimetypes.types_map or suffix[1:] in _FILE_KINDS.split()):
        raise UavDetectionError(f"Cannot write {path} as a {path.suffix} file. {remedy}")


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Puts the output's name to an error such as a full disk."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UavDetectionError(f"Cannot write {name}: {error.strerror or error}.") from error


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse files that cannot be written, or would replace an input, each other or another."""
    protected, taken = {path.resolve() for path in inputs}, set()
    folders = set()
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
        if path.exists() and not os.access(path, os.W_OK):
            raise UavDetectionError(f"Cannot write {path}: it is read-only.")
        if path.is_file() or not path.exists():  # and so is no pipe or device
            folders.add(resolved.parent)
        taken.add(resolved)
    for folder in folders:
        check_writable(folder)


@contextmanager
def atomic_path(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary path that replaces `path` only once the block has finished without error.

    A durable file is on the disk before it gets its name, because drones lose power.
    """
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            if durable:
                with partial.open("rb") as written:
                    os.fsync(written.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

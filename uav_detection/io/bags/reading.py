"""A ROS 2 bag: MCAP or sqlite3, split or compressed, whole or cut off."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from uav_detection.core.yaml_files import read_yaml
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import CAMERA_TYPES, deserialise
from uav_detection.io.images import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from uav_detection.io.bags.storage import Recorded, Storage

logger = logging.getLogger(__name__)

_FILE_NAME = re.compile(r"(?P<bag>[^.].*?)(_(?P<part>\d+))?\.(?P<kind>mcap|db3)(\.zstd)?", re.I)
_METADATA = "metadata.yaml"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return bool(_FILE_NAME.fullmatch(path.name))
    entries = list(path.iterdir())
    # A recorder writes its metadata last, so a bag that lost power has none.
    has_images = any(entry.suffix.lower() in IMAGE_SUFFIXES for entry in entries)
    if has_images and not (path / _METADATA).is_file():
        return False
    return any(_FILE_NAME.fullmatch(entry.name) for entry in entries)


def _unlisted_files(folder: Path) -> list[Path]:
    names = [found for path in folder.iterdir() if (found := _FILE_NAME.fullmatch(path.name))]
    if len({name["bag"] for name in names}) > 1:
        listed = ", ".join(sorted(name[0] for name in names))
        raise UavDetectionError(f"{folder} holds several bags. Give one of: {listed}.")
    # A file is deleted once it has been compressed. Where both exist, the plain one is whole.
    parts = {int(name["part"] or -1): name[0] for name in sorted(names, key=lambda n: -n.end())}
    return [folder / parts[number] for number in sorted(parts)]


class Bag:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._problems: list[str] = []
        self._stated_messages: int | None = None
        self._scratch: TemporaryDirectory[str] | None = None
        self._files = [(file, self._open(file)) for file in self._find_files()]
        storages = [storage for _, storage in self._files]
        self.types = {name: kind for each in storages for name, kind in each.types.items()}
        self.counts = sum((each.counts for each in storages), Counter[str]())
        if self._causes() and not self.counts:
            raise UavDetectionError(f"The bag {path} cannot be read: {'; '.join(self._causes())}.")
        self.seconds = max(0, max(s.last for s in storages) - min(s.first for s in storages)) / 1e9
        if self.damage:
            logger.warning("%s", self.damage)

    def _find_files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        try:
            metadata = read_yaml(self.path / _METADATA)["rosbag2_bagfile_information"]
            listed = [self.path / Path(name).name for name in metadata["relative_file_paths"]]
            self._stated_messages = int(metadata["message_count"])
        except (UavDetectionError, OSError, KeyError, TypeError, ValueError):
            self._problems.append(f"{_METADATA} is missing or unreadable")
            return _unlisted_files(self.path)
        present = [file for file in listed if file.is_file() and _FILE_NAME.fullmatch(file.name)]
        if not present:  # renamed by hand
            return _unlisted_files(self.path)
        self._problems += [f"{file.name} is missing" for file in listed if file not in present]
        return present

    def _open(self, file: Path) -> Storage:
        from uav_detection.io.bags import storage  # slow to import, and only bags need it

        if file.suffix.lower() == ".zstd":
            self._scratch = self._scratch or TemporaryDirectory(prefix="uav_detection-")
            packed, file = file, Path(self._scratch.name) / file.stem
            with storage.zstd.open(packed) as source, file.open("wb") as target:
                try:
                    while block := source.read1(2**17):
                        target.write(block)
                except (EOFError, storage.zstd.ZstdError) as error:
                    self._problems.append(f"{packed.name}: {error}")
        is_mcap = file.suffix.lower() == ".mcap"
        return storage.McapStorage(file) if is_mcap else storage.SqliteStorage(file)

    def _causes(self) -> list[str]:
        broken = [f"{file.name}: {each.problem}" for file, each in self._files if each.problem]
        return self._problems + broken

    @property
    def damage(self) -> str | None:
        """What is wrong with the bag, and how much of it is left."""
        if not self._causes():
            return None
        stated = "" if self._stated_messages is None else f" of {self._stated_messages}"
        return (
            f"The bag {self.path} is cut off or damaged ({'; '.join(self._causes())}). "
            f"{self.counts.total()}{stated} messages were found"
            + (f", over {self.seconds:.1f} s." if self.counts else ".")
        )

    def describe_topics(self) -> str:
        topics = (f"{name} ({self.counts[name]} {kind})" for name, kind in self.types.items())
        return f"Its topics: {', '.join(topics) or 'none'}."

    def topics_of(self, *kinds: str) -> list[str]:
        """Those that hold messages of these types."""
        return [name for name, kind in self.types.items() if kind in kinds and self.counts[name]]

    def choose(self, content: str, kinds: Collection[str], topic: str | None) -> str:
        """The topic that holds `content`, which needs naming only if there are several."""
        candidates = self.topics_of(*kinds)
        named = [name for name in candidates if not topic or name.lstrip("/") == topic.lstrip("/")]
        if not candidates:
            problem = f"holds no {content}" + (f", on '{topic}' or elsewhere" if topic else "")
            problem = problem if self.counts else f"is empty, so it {problem}"
            raise UavDetectionError(f"{self.path} {problem}. {self.describe_topics()}")
        if len(named) != 1:
            problem = f"no {content} on '{topic}'" if topic else f"{content} on several topics"
            raise UavDetectionError(
                f"{self.path} has {problem}. Name one of: {', '.join(candidates)}."
            )
        return named[0]

    def choose_camera(self, topic: str | None) -> str:
        # The node's own preview is no camera.
        cameras = [n for n in self.topics_of(*CAMERA_TYPES) if "/preview" not in n]
        default = cameras[0] if len(cameras) == 1 else None
        return self.choose("images", CAMERA_TYPES, topic or default)

    def read(self, *topics: str) -> Iterator[Recorded]:
        """The messages of these topics, in the order of their recording."""
        from uav_detection.io.bags.storage import zstd

        known = self.damage
        for _, storage in self._files:
            for message in storage.read(topics) if set(topics) & set(storage.counts) else ():
                if message.serialised.startswith(_ZSTD_MAGIC):
                    try:
                        message = message._replace(serialised=zstd.decompress(message.serialised))
                    except zstd.ZstdError:
                        message = message._replace(serialised=b"")  # its reader reports it
                yield message
        if self.damage != known:
            logger.warning("%s", self.damage)

    def deserialise(self, message: Recorded) -> Any:
        kind = self.types[message.topic]
        try:
            return deserialise(message.serialised, kind)
        except UavDetectionError as error:
            raise UavDetectionError(f"A message on {message.topic} is no valid {kind}.") from error

    def messages(self, topic: str) -> Iterator[tuple[int, Any]]:
        """Each message, and when it was recorded. In a damaged bag, torn ones are left out."""
        for recorded in self.read(topic):
            try:
                yield recorded.nanoseconds, self.deserialise(recorded)
            except UavDetectionError:
                if not self.damage:
                    raise

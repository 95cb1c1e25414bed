"""Where detections go: result files and drawn pictures."""

from __future__ import annotations

import json
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, TextIO

from uav_detection.core.detections import Detections
from uav_detection.datasets import visdrone
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.writing import BagWriter, check_new_bag
from uav_detection.io.drawing import draw_detections
from uav_detection.io.images import IMAGE_SUFFIXES, write_image
from uav_detection.io.sources import Source, SourceFrame
from uav_detection.io.topics import DETECTIONS_TOPIC, LABELS_TOPIC
from uav_detection.io.video import VIDEO_SUFFIXES, WRITABLE_SUFFIXES, VideoWriter

JSONL_VERSION = 1


def _rounded(values: list[float]) -> list[float]:
    return [round(value, 2) for value in values]


class Sink(ABC):
    """Touches no file before its first frame, so that all of `paths` can be checked first."""

    paths: list[Path]

    @abstractmethod
    def write(self, frame: SourceFrame, found: Detections) -> None: ...

    def close(self) -> None:  # noqa: B027 - most sinks hold nothing open
        """Finish the output, with the frames that have been written."""


class TextSink(Sink):
    """Writes to one file, or to standard output."""

    def __init__(self, path: Path | None) -> None:
        self.paths = [path] if path else []
        self._stream: TextIO | None = None

    def _print(self, text: str) -> None:
        if self._stream is None:
            self._stream = sys.stdout
            for path in self.paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._stream = path.open("w", encoding="utf-8")
        print(text, file=self._stream, flush=True)

    def close(self) -> None:
        if self._stream and self.paths:
            self._stream.close()


class JsonLinesSink(TextSink):
    def write(self, frame: SourceFrame, found: Detections) -> None:
        rows = zip(found.class_names, found.scores.tolist(), found.xyxy.tolist(), strict=True)
        objects = [
            {"class": name, "score": round(score, 5), "xyxy": _rounded(xyxy)}
            for name, score, xyxy in rows
        ]
        line = {
            "format_version": JSONL_VERSION,
            "source": frame.path.name,
            "frame": frame.number,
            "width": frame.pixels.shape[1],
            "height": frame.pixels.shape[0],
            "detections": objects,
        }
        for each, track_id in zip(
            objects, [] if found.track_ids is None else found.track_ids.tolist(), strict=False
        ):
            each["id"] = track_id
        self._print(json.dumps(line))


class CocoSink(TextSink):
    def __init__(self, path: Path | None, source: Source) -> None:
        super().__init__(path)
        stems = source.stems()
        if len(set(stems)) < len(stems):
            raise UavDetectionError("Two images differ only in their suffix, so ids would clash.")
        self._is_video = source.is_video
        self._numbered = len({int(stem) for stem in stems if stem.isdecimal()}) == len(stems)
        self._rows: list[dict[str, Any]] | None = None

    def write(self, frame: SourceFrame, found: Detections) -> None:
        image_id: int | str = frame.stem
        if self._is_video:
            image_id = frame.number
        elif self._numbered:
            image_id = int(frame.stem)
        self._rows = self._rows or []
        self._rows += [
            {
                "image_id": image_id,
                "category_id": class_id + 1,
                "bbox": _rounded(xywh),
                "score": round(score, 5),
                **({"track_id": int(identity)} if identity else {}),
            }
            for (xywh, score, class_id), identity in zip(
                found.xywh_rows(), found.id_texts, strict=True
            )
        ]

    def close(self) -> None:
        if self._rows is not None:
            self._print(json.dumps(self._rows))
        super().close()


class VisDroneSink(Sink):
    def __init__(self, folder: Path, source: Source) -> None:
        self._folder = folder
        self.paths = [folder / f"{stem}.txt" for stem in source.stems()]

    def write(self, frame: SourceFrame, found: Detections) -> None:
        text = visdrone.format_results(found)
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / f"{frame.stem}.txt").write_text(text)


class BagSink(Sink):
    """The topics that the node would publish, at the times of their frames."""

    def __init__(self, path: Path) -> None:
        check_new_bag(path)
        self.paths, self._path = [], path
        self._bag: BagWriter | None = None

    def write(self, frame: SourceFrame, found: Detections) -> None:
        if self._bag is None:
            self._bag = BagWriter(self._path)
            self._bag.write_classes(f"/{LABELS_TOPIC}", frame.recorded, found.classes)
        self._bag.write_detections(f"/{DETECTIONS_TOPIC}", frame.recorded, frame.header, found)

    def close(self) -> None:
        if self._bag:
            self._bag.close()


class PictureSink(Sink):
    """Draws into one image file, or into a folder of JPEGs."""

    def __init__(self, target: Path, source: Source) -> None:
        self._target = target
        self._is_file = target.suffix.lower() in IMAGE_SUFFIXES
        if self._is_file and (source.is_video or source.frame_count > 1):
            raise UavDetectionError(f"{target} holds one frame. Draw into a folder or an .mp4.")
        self.paths = [self._path(stem) for stem in source.stems()]

    def _path(self, stem: str) -> Path:
        return self._target if self._is_file else self._target / f"{stem}.jpg"

    def write(self, frame: SourceFrame, found: Detections) -> None:
        write_image(self._path(frame.stem), draw_detections(frame.pixels, found))


class VideoSink(Sink):
    def __init__(self, path: Path, source: Source) -> None:
        self.paths = [path]
        self._writer = VideoWriter(path, source.fps)

    def write(self, frame: SourceFrame, found: Detections) -> None:
        self._writer.write(draw_detections(frame.pixels, found))

    def close(self) -> None:
        self._writer.close()


def drawing_sink(target: Path, source: Source) -> Sink:
    suffix = target.suffix.lower()
    if suffix in WRITABLE_SUFFIXES:
        return VideoSink(target, source)
    if suffix in VIDEO_SUFFIXES:
        raise UavDetectionError(f"Cannot write {target}. Use {', '.join(WRITABLE_SUFFIXES)}.")
    return PictureSink(target, source)

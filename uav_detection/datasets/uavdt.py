"""UAVDT: a folder of frames for each sequence, with one file of objects and one of regions."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from pathlib import Path

from uav_detection.core.suffixes import in_any_case
from uav_detection.datasets.labelled import IGNORED, Dataset, LabelledImage, Row
from uav_detection.datasets.rows import COMMAS, corners, read_rows
from uav_detection.datasets.splits import Part
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import list_images

CLASSES = ("car", "truck", "bus")
TEST_SEQUENCES = frozenset(
    f"M{number:04d}"
    for number in (203, 205, 208, 209, 403, 601, 602, 606, 701, 801, 802)
    + (1001, 1004, 1007, 1009, 1101, 1301, 1302, 1303, 1401)
)
_FIELDS = "frame,id,left,top,width,height,out_of_view,occlusion,category"
_SEQUENCE = "M[0-9][0-9][0-9][0-9]"


def _labels_file(folder: Path, kind: str) -> Path:
    """The publisher keeps labels in a second archive, which may be unpacked beside the frames."""
    name = f"{folder.name}_gt_{kind}.txt"
    candidates = [folder / "gt" / f"gt_{kind}.txt"]
    for root in folder.absolute().parents[:2]:
        candidates += [
            root / name,
            root / "GT" / name,
            *(gt / name for gt in sorted(root.glob("UAV*/GT"))),
        ]
    for path in map(in_any_case, candidates):
        if path.is_file():
            return path
    raise UavDetectionError(
        f"Found no {name} for {folder}. Unpack UAV-benchmark-MOTD_v1.0 beside UAV-benchmark-M."
    )


def _read_sequence(folder: Path) -> Dataset:
    frames = {}
    for image in list_images(folder / "img1" if (folder / "img1").is_dir() else folder):
        number = image.stem.removeprefix("img")
        if not number.isdecimal():
            raise UavDetectionError(f"{image} is not named like a UAVDT frame, img000001.jpg.")
        frames[int(number)] = image

    def parse(kind: str, numbers: list[float]) -> tuple[float, Row]:
        frame, category = numbers[0], numbers[8]
        if kind == "whole" and category not in (1, 2, 3):
            raise ValueError(f"category {category:g} is not 1, 2 or 3")
        return frame, (*corners(numbers[2:6]), int(category) - 1 if kind == "whole" else IGNORED)

    rows = defaultdict(list)
    for kind in ("whole", "ignore"):
        for frame, row in read_rows(
            _labels_file(folder, kind), COMMAS, _FIELDS, partial(parse, kind), 9
        ):
            rows[frame].append(row)
        if not rows:
            raise UavDetectionError(f"{_labels_file(folder, kind)} is empty.")
    # Labels of absent frames are no fault: users thin out these sequences.
    images = (LabelledImage.from_rows(path, folder.name, rows[n]) for n, path in frames.items())
    return Dataset(CLASSES, tuple(images))


def find_uavdt(folder: Path) -> list[Part]:
    sequences = sorted([*folder.glob(f"{_SEQUENCE}/"), *folder.glob(f"UAV*/{_SEQUENCE}/")])
    return [
        Part(
            "test" if sequence.name in TEST_SEQUENCES else "train",
            partial(_read_sequence, sequence),
        )
        for sequence in sequences
    ]

"""One Pascal VOC file: the XML that holds an image's boxes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from uav_detection.core.files import read_text
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import IGNORED, LabelledImage, clip_of, crowd_of
from uav_detection.datasets.placing import around_turned, placed
from uav_detection.datasets.rows import checked_numbers
from uav_detection.errors import UavDetectionError

_MAX_MEBIBYTES = 16
_SIDES = ("xmin", "ymin", "xmax", "ymax")
# By a file's `database`. The challenge counts pixels from 1, and includes the last. Roboflow adds
# 1 to every side. LabelImg, CVAT and HIT-UAV measure from the image's corner, as we do.
_OFFSETS = {r"The VOC20\d\d Database": (1, 1, 0, 0), r"roboflow\.\w+": (1, 1, 1, 1)}
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def is_dont_care(name: str) -> bool:
    return re.sub(r"[\W_]", "", name).lower() == "dontcare"


class VocObject(NamedTuple):
    name: str
    xyxy: tuple[float, float, float, float]
    difficult: bool


class VocFile(NamedTuple):
    path: Path
    image_name: str
    database: str
    size: Sequence[float]  # as stated, or 0
    objects: Sequence[VocObject]

    def labelled(self, image: Path, classes: Sequence[str]) -> LabelledImage:
        rows = []
        for name, xyxy, difficult in self.objects:
            if is_dont_care(name):
                rows.append((*xyxy, IGNORED))
            else:
                class_id = classes.index(name)
                rows.append((*xyxy, crowd_of(class_id) if difficult else class_id))
        table = np.array(rows, np.float64).reshape(-1, 5)
        try:
            table = placed(table, self.size, image, read_geometry(image))
        except ValueError as error:
            raise UavDetectionError(f"{self.path}: {error}.") from error
        return LabelledImage.from_rows(image, clip_of(image), table)


def _text(element: ElementTree.Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _parse_object(element: ElementTree.Element, offsets: Sequence[int]) -> VocObject:
    box = element.find("bndbox")
    if box is None:
        raise ValueError("it has no <bndbox>")
    name, sides = _text(element, "name"), [_text(box, side) for side in _SIDES]
    for tag, text in zip(("name", *_SIDES), (name, *sides), strict=True):
        if not text:
            raise ValueError(f"it has no <{tag}>")
    xyxy = [side - offset for side, offset in zip(checked_numbers(sides), offsets, strict=True)]
    if xyxy[2] < xyxy[0] or xyxy[3] < xyxy[1]:
        raise ValueError("its <xmax> or <ymax> is less than its <xmin> or <ymin>")
    if (difficult := _text(element, "difficult").lower()) not in _FLAGS:
        raise ValueError(f"<difficult> is '{difficult}', and must be 0 or 1")
    degrees = _text(element, "attributes/attribute[name='rotation']/value") or 0
    return VocObject(name, around_turned(xyxy, *checked_numbers([degrees])), _FLAGS[difficult])


def read_voc_file(path: Path) -> VocFile | None:
    """None for XML of another kind, such as a GIS's notes on an image."""
    try:
        root = ElementTree.fromstring(read_text(path, _MAX_MEBIBYTES).lstrip())
    except ElementTree.ParseError as error:
        raise UavDetectionError(f"{path} is not valid XML: {error}.") from error
    if root.tag != "annotation":
        return None
    database = " ".join(_text(root, "source/database").split())
    offsets = next((v for key, v in _OFFSETS.items() if re.fullmatch(key, database)), (0,) * 4)
    objects: list[VocObject] = []
    place = "<size>"
    try:
        size = checked_numbers([_text(root, f"size/{side}") or 0 for side in ("width", "height")])
        for number, element in enumerate(root.findall("object"), 1):
            place = f"object {number}"
            objects.append(_parse_object(element, offsets))
    except ValueError as error:
        raise UavDetectionError(f"{path}, {place}: {error}.") from error
    return VocFile(path, PureWindowsPath(_text(root, "filename")).name, database, size, objects)

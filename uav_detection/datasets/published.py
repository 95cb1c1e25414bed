"""Recognising VisDrone's and UAVDT's images by their names, in whatever format they come."""

from __future__ import annotations

import re

from uav_detection.core.terms import terms_named_in
from uav_detection.datasets.labelled import Dataset, LabelledImage

_VISDRONE = re.compile(r"\d{7}_\d{5}_d_\d{7}")
_UAVDT = re.compile(r"[MS]\d{4}_img\d{6}")


def publisher_of(image: LabelledImage) -> str:
    """A key of `KNOWN_TERMS`, or nothing for any other image."""
    if _VISDRONE.match(image.path.name):
        return "visdrone"
    names = image.path.name, f"{image.clip}_{image.path.name}"
    return "uavdt" if any(map(_UAVDT.match, names)) else ""


def is_from_visdrone(image: LabelledImage) -> bool:
    """Also a renamed image, as long as it lies in the publisher's folder."""
    in_folder = re.search(r"/VisDrone\d*-DET-\w+/[^/]+/[^/]+$", str(image.path.absolute()), re.I)
    return publisher_of(image) == "visdrone" or bool(in_folder)


def terms_of(dataset: Dataset) -> tuple[str, ...]:
    publishers = {"visdrone" if is_from_visdrone(i) else publisher_of(i) for i in dataset.images}
    return terms_named_in(" ".join(publishers))

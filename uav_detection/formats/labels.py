"""A data set of the frames and their boxes, to correct in CVAT or Label Studio and train on."""

from __future__ import annotations

import html
import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from uav_detection.core.detections import Detections
from uav_detection.core.files import atomic_path, check_is_folder
from uav_detection.core.frame import Frame
from uav_detection.datasets.geometry import read_geometry
from uav_detection.formats.writing import Writer, frame_files, rounded
from uav_detection.io.images import write_image
from uav_detection.io.sources.base import Source
from uav_detection.pipeline import Result

_JPEG = (".jpg", ".jpeg")
_FILES = (
    "annotations/instances_default.json",
    "cvat_labels.json",
    "label_studio_tasks.json",
    "label_studio_config.xml",
)


class _Image(NamedTuple):
    name: str
    width: int
    height: int
    found: Detections


def _coco(images: list[_Image], classes: tuple[str, ...]) -> dict[str, Any]:
    """Ids count from 1, because CVAT reads category 0 as no class."""
    boxes = [
        (image_id, rounded(xywh), class_id)
        for image_id, image in enumerate(images, 1)
        for xywh, _, class_id in image.found.xywh_rows()
    ]
    return {
        "info": {"description": "Predicted by uav_detection"},
        "licenses": [],
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
        "images": [
            {"id": n, "file_name": image.name, "width": image.width, "height": image.height}
            for n, image in enumerate(images, 1)
        ],
        "annotations": [
            {
                "id": number,
                "image_id": image_id,
                "category_id": class_id + 1,
                "bbox": xywh,
                "area": round(xywh[2] * xywh[3], 2),
                "segmentation": [],
                "iscrowd": 0,
            }
            for number, (image_id, xywh, class_id) in enumerate(boxes, 1)
        ],
    }


def _label_studio_task(number: int, image: _Image) -> dict[str, Any]:
    sides = {"x": image.width, "y": image.height, "width": image.width, "height": image.height}

    def in_percent(xywh: list[float]) -> dict[str, float]:
        return {key: 100 * value / sides[key] for key, value in zip(sides, xywh, strict=True)}

    regions = [
        {
            "id": f"box-{number}-{row}",
            "type": "rectanglelabels",
            "from_name": "label",
            "to_name": "image",
            "original_width": image.width,
            "original_height": image.height,
            "image_rotation": 0,
            "score": round(score, 5),
            "value": {
                **in_percent(xywh),
                "rotation": 0,
                "rectanglelabels": [image.found.classes[class_id]],
            },
        }
        for row, (xywh, score, class_id) in enumerate(image.found.xywh_rows())
    ]
    return {
        "data": {"image": f"/data/local-files/?d=images/{quote(image.name, errors='replace')}"},
        "predictions": [{"model_version": "uav_detection", "result": regions}],
    }


def _label_studio_config(classes: tuple[str, ...]) -> str:
    labels = "".join(f'    <Label value="{html.escape(name)}"/>\n' for name in classes)
    return (
        '<View>\n  <Image name="image" value="$image" zoom="true" zoomControl="true"/>\n'
        f'  <RectangleLabels name="label" toName="image">\n{labels}  </RectangleLabels>\n</View>'
    )


def _suffix_for(photo: Path | None) -> str:
    """Browsers show no TIFF. A PNG keeps the very pixels that the detector saw."""
    return ".png" if photo and photo.suffix.lower() not in _JPEG else ".jpg"


def _save(frame: Frame, path: Path) -> None:
    """Upright, because labelling tools differ on a photo that lies on its side."""
    photo = frame.origin.file
    if photo and photo.suffix.lower() in _JPEG and read_geometry(photo).orientation == 1:
        with atomic_path(path, durable=False) as copy:
            shutil.copyfile(photo, copy)
    else:
        write_image(path, frame.pixels, photo)


class LabelsWriter(Writer):
    needs_out = "the folder for the images and their labels"

    def __init__(self, out: Path, source: Source) -> None:
        check_is_folder(out, "Labels go into a folder, with their images.")
        self._folder, self._files = out / "images", [out / name for name in _FILES]
        self._images: list[_Image] = []
        images = frame_files(self._folder, source, ".jpg")
        if not source.is_sequence:
            images = list(map(Path.with_suffix, images, map(_suffix_for, source.files)))
        self.paths = self._files + images

    def write(self, result: Result) -> None:
        frame = result.frame
        name = frame.origin.stem + _suffix_for(frame.origin.file)
        _save(frame, self._folder / name)
        self._images.append(_Image(name, *frame.size, result.found))

    def close(self) -> None:
        if not self._images:
            return
        classes = self._images[0].found.classes
        texts = (
            json.dumps(_coco(self._images, classes)),
            json.dumps([{"name": name, "type": "rectangle", "attributes": []} for name in classes]),
            json.dumps([_label_studio_task(*each) for each in enumerate(self._images)]),
            _label_studio_config(classes),
        )
        for path, text in zip(self._files, texts, strict=True):
            with atomic_path(path) as file:
                file.write_text(f"{text}\n", "utf-8")


WRITER = LabelsWriter

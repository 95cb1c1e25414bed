"""Writes the extra training images of the colour models, in VisDrone-DET's layout.

Usage: extra_images.py CLONES OUT. CLONES holds clones of jekhor/aerial-cars-dataset and of
OpenDroneMap's odm_data_lewis, odm_data_caliterra and odm_data_seneca.
"""

from __future__ import annotations

import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from uav_detection.core.frame import Pixels
from uav_detection.datasets.visdrone import CLASSES
from uav_detection.detector import Detector
from uav_detection.io.images import list_images, read_image

Labelled = tuple[str, Pixels, list[list[float]]]  # a name, an image and VisDrone's rows

VEHICLES = ("car", "truck", "bus", "van", "bicycle")  # by the aerial cars' class numbers
UNLABELLED = ("pedestrian", "people", "bicycle", "tricycle", "awning-tricycle", "motor")
CROP = (1280, 720)


def aerial_cars(folder: Path) -> Iterator[Labelled]:
    """Nobody labelled its people, so whatever may be one becomes an ignored region."""
    detector = Detector("fasterdet", conf=0.25, classes=UNLABELLED)
    for path in list_images(folder):
        if path.name.startswith("harlem"):  # these have no open licence
            continue
        pixels = read_image(path)
        rows = [[*xywh, 0, 0] for xywh, _, _ in detector(pixels).xywh_rows()]
        for number, *box in np.loadtxt(path.with_suffix(".txt"), ndmin=2):
            centre, size = np.reshape(box, (2, 2)) * pixels.shape[1::-1]
            rows.append([*(centre - size / 2), *size, 1, CLASSES.index(VEHICLES[int(number)]) + 1])
        yield f"cars-{path.stem}", pixels, rows


def countryside(clones: Path) -> Iterator[Labelled]:
    """Random crops, less those in which a model's review saw a person or a vehicle."""
    with Path(__file__).with_name("countryside.csv").open() as table:
        for number, row in enumerate(csv.DictReader(table)):
            left, top, width = (int(row[key]) for key in ("left", "top", "width"))
            photo = cv2.imread(str(clones / f"odm_data_{row['survey']}/images/{row['photo']}"))
            assert photo is not None, row
            crop = photo[top : top + width * CROP[1] // CROP[0], left : left + width]
            curve = (255 * np.linspace(0, 1, 256) ** float(row["gamma"])).round().astype(np.uint8)
            crop = cv2.LUT(cv2.resize(crop, CROP, interpolation=cv2.INTER_AREA), curve)
            yield f"{row['survey']}-{number}", cast(Pixels, crop), []


def main(clones: Path, out: Path) -> None:
    for folder in ("images", "annotations"):
        (out / folder).mkdir(parents=True)
    for source in (aerial_cars(clones / "aerial-cars-dataset"), countryside(clones)):
        for name, pixels, rows in source:
            cv2.imwrite(str(out / f"images/{name}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
            lines = (",".join(f"{value:g}" for value in [*row, 0, 0]) + "\n" for row in rows)
            (out / f"annotations/{name}.txt").write_text("".join(lines))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

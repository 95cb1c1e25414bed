"""The frames with the most mistakes, with each box drawn over its picture."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from uav_detection.core.frame import Pixels
from uav_detection.core.resizing import fitted_size
from uav_detection.evaluation.assessment import Assessment
from uav_detection.evaluation.mistakes import Mistakes
from uav_detection.evaluation.report.markup import element
from uav_detection.simulation.conditions import under_condition

_FRAMES, _LONGEST_SIDE, _JPEG_QUALITY = 6, 1600, 75


def _boxes(mistakes: Mistakes, place: int) -> Iterator[Element]:
    comparison = mistakes.comparison
    for kind, boxes, rows in (
        ("hit", comparison.found, mistakes.hits.found),
        ("missed", comparison.truth, np.flatnonzero(mistakes.missed)),
        ("false", comparison.found, np.flatnonzero(mistakes.false_alarms)),
    ):
        for row in rows[boxes.frames[rows] == place]:
            left, top, right, bottom = boxes.xyxy[row].tolist()
            score = "missed" if kind == "missed" else f"{comparison.scores[row]:.2f}"
            title = element("title", f"{comparison.classes[boxes.class_ids[row]]}, {score}")
            box = {"x": left, "y": top, "width": right - left, "height": bottom - top}
            yield element("rect", title, class_=kind, **{k: f"{v:.1f}" for k, v in box.items()})


def _picture(pixels: Pixels, boxes: list[Element]) -> Element:
    height, width = pixels.shape[:2]
    size = fitted_size((width, height), (min(_LONGEST_SIDE, max(width, height)),) * 2)
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
    address = f"data:image/jpeg;base64,{base64.b64encode(jpeg.data).decode()}"
    image = element("image", href=address, width=width, height=height)
    return element("svg", image, *boxes, viewBox=f"0 0 {width} {height}", role="img")


def worst_frames(assessment: Assessment, mistakes: Mistakes) -> list[Element]:
    """Among the frames that were answered: a dropped one shows nothing about the detector."""
    counts = mistakes.count_by_frame() * assessment.answered
    worst = np.argsort(-counts, kind="stable")[:_FRAMES]
    places = {assessment.numbers[place]: place for place in worst if counts[place]}
    figures = {}
    for frame in assessment.recording.frames(places):
        number = frame.origin.number
        pixels = under_condition(frame, assessment.figures["condition"]).pixels
        boxes = list(_boxes(mistakes, places[number]))
        kinds = [box.get("class") for box in boxes]
        caption = (
            f"{assessment.recording.names[number]}: {kinds.count('hit')} found, "
            f"{kinds.count('missed')} missed, {kinds.count('false')} false alarms"
        )
        figures[number] = element("figure", element("figcaption", caption), _picture(pixels, boxes))
    return [figures[number] for number in places if number in figures]

"""Flights over objects whose boxes come from geometry, so that the map is tested with no model."""

import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.core.settings import GroundSettings
from uav_detection.geo.ground import locate
from uav_detection.simulation.passes import DownwardCamera, straight_pass

CAMERA = DownwardCamera((960, 540), 0.08, 80.0)
BLANK = np.zeros((540, 960, 3), np.uint8)
SETTINGS = GroundSettings(mount="0,90,0", object_height=0)
CAR = np.array([1.9, 4.4]) / CAMERA.metres_a_pixel


def car_park(random, rows=4, bays=30):
    """Bays of 2.7 m, of which three in ten are empty."""
    places = 2.7 * (np.arange(bays) - bays / 2) + 8j * (np.arange(rows)[:, None] - rows / 2 + 0.5)
    places = places[random.random(places.shape) < 0.7]
    return places + random.normal(0, 0.15, (len(places), 2)) @ [1, 1j]


def passes(count, fps=5, half_length=85):
    """East and west in turn, with 20 s between them."""
    for number in range(count):
        start, side = half_length * (-1) ** (number + 1), 3j * (number - 1)
        yield from straight_pass(start + side, -start + side, 37.0 * number, 10, fps)


def sight(places, shot, random, first_id=1, missed=0.0, classes=("car",), class_id=0):
    """Boxes that jitter by a pixel and are cut by the frame, and the objects that they show."""
    middles = CAMERA.to_pixels(places, shot)
    xyxy = np.hstack([middles - CAR / 2, middles + CAR / 2]) + random.normal(0, 1, (len(places), 4))
    inside = ((middles > 0) & (middles < CAMERA.size)).all(axis=1)
    shown = np.flatnonzero(inside & (random.random(len(places)) >= missed))
    xyxy = xyxy[shown].clip(0, CAMERA.size * 2).astype(np.float32)
    scores, class_ids = np.full(len(shown), 0.8, np.float32), np.full(len(shown), class_id)
    ids = None if first_id is None else shown + first_id
    return Detections(xyxy, scores, class_ids, classes, ids), shown


def show(target_map, found, shot, error, settings=SETTINGS):
    frame = CAMERA.frame(BLANK, shot, error)
    return target_map.update(found, locate(found, frame, settings), frame, settings.angle_sigma)


def place_of(target):
    return complex(*target.position[:2])

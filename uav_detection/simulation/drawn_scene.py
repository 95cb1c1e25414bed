"""A drawn aerial scene, so that the demo and `doctor` need no photograph."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.frame import Pixels

WIDTH, HEIGHT = 1280, 720
_CAR_LENGTH, _CAR_WIDTH = 54, 24
_DETAIL = 4  # a car is drawn this many times too large, then shrunk, for smooth edges
_PAINTS = ((235, 235, 232), (40, 40, 170), (48, 44, 42), (225, 228, 230), (150, 85, 45), (175,) * 3)
_LANES = ((312, -4), (348, -3), (392, 3), (428, 4))  # each lane's y, and its pixels a frame
_BAY_COLUMNS = range(140, 1140, 36)


class Scene(NamedTuple):
    frame: Pixels
    cars_xyxy: NDArray[np.float32]


def _texture(random: np.random.Generator, colour: tuple[int, ...], roughness: float) -> Any:
    shade = np.zeros((HEIGHT, WIDTH), np.float32)
    for grain in (2, 12, 90):
        noise = random.normal(0, roughness, (HEIGHT // grain, WIDTH // grain)).astype(np.float32)
        shade += cv2.resize(noise, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return (shade[..., None] + colour).clip(0, 255).astype(np.uint8)


def _ground() -> Pixels:
    random = np.random.default_rng(0)
    ground, asphalt = _texture(random, (62, 104, 84), 5), _texture(random, (112, 110, 108), 2)
    for area in (np.s_[290:450], np.s_[90:250, 100:1180], np.s_[250:290, 600:660]):
        ground[area] = asphalt[area]
    white = (215, 215, 215)
    for y in (293, 447):
        cv2.line(ground, (0, y), (WIDTH, y), white, 1)
    cv2.line(ground, (0, 370), (WIDTH, 370), (70, 185, 215), 2)
    for x in range(0, WIDTH, 70):
        for y in (330, 410):
            cv2.line(ground, (x, y), (x + 28, y), white, 1)
    for x in _BAY_COLUMNS:
        cv2.line(ground, (x - 18, 98), (x - 18, 162), white, 1)
    return cast(Pixels, ground)


def _car(paint: tuple[int, ...]) -> NDArray[np.float32]:
    """A car that faces right, with a margin for its shadow: premultiplied BGR and opacity."""
    margin = 6
    size = np.array([_CAR_LENGTH, _CAR_WIDTH])
    sprite = np.zeros((*(size[::-1] + 2 * margin) * _DETAIL, 4), np.float32)

    def part(outline: list[tuple[float, float]], colour: Any, opacity: float = 1) -> None:
        """`outline` is the car's left half, in shares of its length and of its width."""
        points = np.array(outline + [(x, 1 - y) for x, y in reversed(outline)])
        corners = ((points * size + margin) * _DETAIL).astype(np.int32)
        cv2.fillPoly(sprite, [corners], (*map(float, colour), opacity))

    body = [(0, 0.3), (0.03, 0.1), (0.12, 0.01), (0.82, 0), (0.94, 0.08), (1, 0.3)]
    part(body, (0, 0, 0), 0.7)
    sprite[:] = np.roll(cv2.GaussianBlur(sprite, (0, 0), 1.5 * _DETAIL), (6, 4), (0, 1))
    shade = np.array(paint)
    part([(0.63, -0.09), (0.67, -0.06), (0.68, 0.1)], shade * 0.8)  # mirrors
    part(body, shade * 0.78)
    part([(0.02, 0.3), (0.06, 0.14), (0.8, 0.1), (0.93, 0.17), (0.98, 0.34)], shade)
    part([(0.11, 0.3), (0.15, 0.14), (0.3, 0.07), (0.7, 0.07), (0.76, 0.3)], (44, 38, 32))
    for x in (0.25, 0.42, 0.6):
        part([(x, 0.07), (x + 0.025, 0.07)], shade * 0.8)  # pillars
    part([(0.25, 0.3), (0.27, 0.19), (0.58, 0.18), (0.6, 0.32)], (shade * 1.06).clip(0, 255))
    part([(0.45, 0.3), (0.54, 0.3)], (52, 46, 40))  # sunroof
    small = cv2.resize(sprite, None, fx=1 / _DETAIL, fy=1 / _DETAIL, interpolation=cv2.INTER_AREA)
    return cast(NDArray[np.float32], small)


def drawn_scenes(count: int) -> list[Scene]:
    """Frames that look straight down on a road with moving cars and a car park."""
    ground, cars = _ground(), [_car(paint) for paint in _PAINTS]
    scenes = []
    for time in range(count):
        places = [(x, 130, 1 + 2 * (x % 5 % 2)) for x in _BAY_COLUMNS if x % 7 < 3]
        for y, speed in _LANES:
            starts = range(y * 7 % 200, 1100, 290)
            places += [(50 + (x + speed * time) % 1180, y, 2 * (speed < 0)) for x in starts]
        picture, boxes = ground.astype(np.float32), []
        for number, (x, y, turns) in enumerate(places):
            sprite = np.rot90(cars[number % len(cars)], turns)
            top, left = y - sprite.shape[0] // 2, x - sprite.shape[1] // 2
            window = picture[top : top + sprite.shape[0], left : left + sprite.shape[1]]
            window[:] = window * (1 - sprite[..., 3:]) + sprite[..., :3]
            half = np.roll([_CAR_LENGTH / 2, _CAR_WIDTH / 2], turns)
            boxes.append([x - half[0], y - half[1], x + half[0], y + half[1]])
        frame = cv2.GaussianBlur(picture, (0, 0), 0.5).astype(np.uint8)
        label, font = "Drawn scene, not a photograph", cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(frame, label, (16, HEIGHT - 16), font, 0.7, (255, 255, 255), 1, cv2.LINE_AA)
        scenes.append(Scene(frame, np.array(boxes, np.float32)))
    return scenes

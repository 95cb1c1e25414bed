"""How tall an object is likely to be, from the name of its class."""

from __future__ import annotations

import functools
import re

# In metres, under the names of VisDrone, UAVDT, COCO, DOTA, HIT-UAV and their like.
_NAMES_BY_HEIGHT = {
    0.6: "dog",
    0.9: "sheep goat pig",
    1.1: "bicycle bike motor motorbike motorcycle moped scooter",
    1.5: "car sedan taxi vehicle tricycle rickshaw cow cattle deer",
    1.7: "person people pedestrian human man men woman women worker cyclist rider horse suv",
    2.0: "van minivan pickup pickuptruck",
    3.0: "bus buses truck lorry lorries trailer tractor largevehicle freightcar",
}
_HEIGHTS = {name: height for height, names in _NAMES_BY_HEIGHT.items() for name in names.split()}


@functools.lru_cache(maxsize=4096)
def usual_height(class_name: str) -> float:
    """0 if it is not known. The last word decides: a police car is a car, and a car park is not."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", class_name)
    for name in ("".join(words).lower(), "".join(words[-1:]).lower()):
        if height := _HEIGHTS.get(name) or _HEIGHTS.get(name.removesuffix("s")):
            return height
    return 0.0

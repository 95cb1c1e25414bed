"""A picture of where each pyramid level responds to an image."""

from __future__ import annotations

from typing import cast

import cv2
import numpy as np
import torch

from uav_detection.core.frame import Pixels
from uav_detection.core.resizing import fitted_size, letterbox
from uav_detection.io.drawing import tile_pictures, write_caption
from uav_detection.nets.network import Network

_PANEL = (640, 640)


@torch.no_grad()
def draw_feature_maps(network: Network, input_size: tuple[int, int], frame: Pixels) -> Pixels:
    """A row for each level: the backbone's map, then the neck's, as their channels' mean size."""
    canvas = np.empty((*input_size[::-1], 3), np.uint8)
    letterbox(frame, canvas)
    width, height = fitted_size(frame.shape[1::-1], input_size)
    size = fitted_size((width, height), _PANEL)
    levels = network.eval().levels(torch.from_numpy(canvas)[None])
    picture = cast(Pixels, cv2.resize(frame, size, interpolation=cv2.INTER_AREA))

    def panel(part: str, level: int, maps: torch.Tensor) -> Pixels:
        strength = cv2.resize(
            maps[0].abs().mean(dim=0).numpy(), input_size, interpolation=cv2.INTER_NEAREST
        )
        strength = cv2.resize(strength[:height, :width], size, interpolation=cv2.INTER_AREA)
        low, high = np.percentile(strength, [1, 97])  # a border column can dwarf the rest
        shades = (255 * (strength - low) / max(high - low, 1e-12)).clip(0, 255).astype(np.uint8)
        heat = cast(Pixels, cv2.applyColorMap(shades, cv2.COLORMAP_INFERNO))
        write_caption(heat, f"{part}, stride {2**level}")
        return heat

    pyramid = network.neck.pyramid(levels)
    panels = []
    for level, maps in levels.items():
        fused = panel("neck", level, pyramid[level]) if level in pyramid else picture * 0 + 255
        panels += [picture, panel("backbone", level, maps), fused]
    return tile_pictures(panels, columns=3)

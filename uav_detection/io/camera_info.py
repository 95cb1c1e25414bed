"""From a CameraInfo, as rclpy or a bag gives it, to a `Lens`."""

from __future__ import annotations

from typing import Any

import numpy as np

from uav_detection.core.camera import Lens


def lens_of(info: Any, image_topic: str) -> Lens:
    roi = info.roi
    readout = (
        (roi.width, roi.height) if roi.width and roi.height else (info.width, info.height),
        (roi.x_offset, roi.y_offset),
        (info.binning_x or 1, info.binning_y or 1),
    )
    if "image_rect" in image_topic:  # image_pipeline's name for rectified images
        turn = np.reshape(info.r, (3, 3)) if np.any(info.r) else None
        return Lens(np.reshape(info.p, (3, 4))[:, :3], *readout, rectification=turn)
    return Lens(np.reshape(info.k, (3, 3)), *readout, info.distortion_model, tuple(info.d))

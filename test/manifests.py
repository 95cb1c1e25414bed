"""Manifests for runtimes that tests make up."""

from uav_detection.core.manifest import Manifest


def manifest(classes, width, height, **changes):
    fields = {
        "family": "native",
        "input_name": "image",
        "channel_order": "bgr",
        "output_names": ("xyxy", "scores"),
        "conf": 0.3,
        "overlap_limit": 0.55,
        "max_untiled_size": (1920, 1200),
    }
    return Manifest(
        classes=tuple(classes), input_width=width, input_height=height, **fields | changes
    )

"""A data set that a tiny network learns in seconds."""

import cv2
import numpy as np

CAR, BUS = 3, 8
TINY = {
    "input_width": 128,
    "input_height": 96,
    "max_untiled_size": [256, 192],
    "network": {
        "backbone": {
            "type": "faster_ghostnet",
            "stem_width": 8,
            "stages": [
                {"width": 16},
                {"width": 16},
                {"width": 16, "partial_blocks": 1},
                {"width": 16},
            ],
        },
        "neck": {"type": "cascade_fusion_fpn", "width": 24},
        "head": {"type": "dense_cascade", "top_k": 30, "stage_width": 16},
    },
    "training": {"batch_size": 4, "held_out_share": 0.25, "mosaic": {"size": 96}},
}


def write_shapes(folder):
    """Red rectangles are cars, and blue ones are buses. The images are twice the input's size."""
    random = np.random.default_rng(0)
    (folder / "images").mkdir()
    (folder / "annotations").mkdir()
    for number in range(24):
        frame, rows = np.zeros((192, 256, 3), np.uint8), ""
        for start, class_id in zip((10, 140), random.permutation([CAR, BUS]), strict=True):
            left, top, width, height = random.integers(
                [start, 9, 24, 24], [start + 50, 120, 50, 50]
            )
            frame[top : top + height, left : left + width, 2 if class_id == CAR else 0] = 220
            rows += f"{left},{top},{width},{height},1,{class_id + 1},0,0\n"
        cv2.imwrite(str(folder / f"images/{number:07d}.png"), frame)
        (folder / f"annotations/{number:07d}.txt").write_text(rows)
    return folder

"""A fly-over of the drawn scene, and how far located cars lie from their true places."""

import numpy as np
from click.testing import CliRunner

from uav_detection.cli.main import main
from uav_detection.io.bags.reading import Bag
from uav_detection.io.images import write_image


def write_fly_over(folder, scene, *options):
    write_image(folder / "data/images/still.png", scene.frame)
    (folder / "data/annotations").mkdir()
    rows = "".join(f"{x},{y},{r - x},{b - y},1,4,0,0\n" for x, y, r, b in scene.cars_xyxy)
    (folder / "data/annotations/still.txt").write_text(rows)
    arguments = ["make-bag", folder / "data", "--fly-over", "still", "--out", folder / "flight"]
    result = CliRunner().invoke(main, list(map(str, [*arguments, *options])))
    assert result.exit_code == 0, result.output
    return folder / "flight"


def errors(bag, positions):
    poses = [pose for _, each in Bag(bag).messages("/truth/positions") for pose in each.poses]
    truth = np.array([(pose.position.x, pose.position.y, pose.position.z) for pose in poses])
    return np.linalg.norm(np.array(positions)[:, None] - truth, axis=2).min(axis=1)

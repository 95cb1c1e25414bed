import numpy as np
import pytest
from missions import BLANK, CAMERA, SETTINGS, sight

from uav_detection.errors import UavDetectionError
from uav_detection.geo.ground import locate
from uav_detection.geo.mapping.target_map import TargetMap
from uav_detection.simulation.passes import Shot
from uav_detection.tracking.following import Follower, Status
from uav_detection.tracking.tracker import Tracker

PARKED = 4 * np.arange(6) + 12j


def test_a_chosen_car_coasts_through_an_occlusion_is_lost_and_is_recognised_again():
    random, tracker, target_map, sights = np.random.default_rng(0), Tracker(), TargetMap(), []
    follower = Follower(tracker)
    for number in range(120):
        shot, hidden = Shot(number / 10, 0j), 10 <= number < 35 or 50 <= number < 100
        frame = CAMERA.frame(BLANK, shot, np.zeros(6))
        boxes, _ = sight(np.array([*PARKED, 8 + 0j])[: 7 - hidden], shot, random, None)
        found = tracker.update(boxes, shot.seconds)
        sights.append(follower.see(found, frame))
        target_map.update(found, locate(found, frame, SETTINGS), frame)
        target = follower.place(target_map)
        if number == 5:
            with pytest.raises(UavDetectionError, match="no tracked object at pixel 5, 5"):
                follower.choose_at(5, 5)
            follower.choose_at(600, 270)  # just beside its box
    statuses = [sights[n].status for n in (5, 6, 34, 35, 78, 81, 119)]
    assert statuses == [Status.IDLE, 1, Status.COASTING, 1, Status.COASTING, Status.LOST, 1]
    assert {each.id for each in sights[6:]} == {7} and target.track_id == 8
    expected = np.array([8, 0, 80]) / np.hypot(8, 80)
    for number, radians in ((6, 0.005), (34, 0.027), (119, 0.005)):  # half its length, if hidden
        bearing = sights[number].bearing(frame.lens, frame.size)
        assert bearing == pytest.approx(expected, abs=radians)
    assert sights[81].bearing(frame.lens, frame.size) is None

import json
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from uav_detection.cli.main import main
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.downlink.crops import Crop, Crops
from uav_detection.downlink.map_file import MapFile, StoredMap
from uav_detection.downlink.outbox import Outbox
from uav_detection.downlink.protocol import MOST_CROP_BYTES, OVERHEAD, Datagram, Kind, encode_event
from uav_detection.downlink.station import Station
from uav_detection.errors import UavDetectionError
from uav_detection.geo.mapping.target import MapTarget, State

JPEG = b"\xff\xd8" + bytes(900)


def target(number, name="car", score=0.6, east=0.0, state=State.CONFIRMED):
    place = [east, 2.0, 0.0], [4.0, 0, 0, 0, 1, 0, 0, 0, 1], [1.5, 0.0], [47.1234567, -8.7654321]
    return MapTarget(
        number, state, name, score, 9, 10**9, 3 * 10**9, *place, 0.1, 3.0, 7, 2, {name: 5}
    )


def exchange(outbox, station, start, end, loss=0.0):
    """Returns the time, the bytes with their answer's, and the content of each datagram."""
    random, traffic = np.random.default_rng(start), []
    for now in np.arange(start, end, 0.02):
        if data := outbox.next_datagram(now):
            answer = station.receive(data) if random.random() >= loss else b""
            traffic.append((now, len(data + answer) + 2 * OVERHEAD, Datagram.decode(data)))
            if answer and random.random() >= loss:
                outbox.hear(answer, now)
    return traffic


def test_every_target_arrives_within_the_budget_through_loss_an_outage_and_a_new_station(tmp_path):
    outbox, station = Outbox(0xAB, 20), Station(tmp_path / "a.geojson")
    outbox.offer(map(target, range(1, 41)), dict.fromkeys(range(1, 41), JPEG))
    traffic = exchange(outbox, station, 0, 8, 0.1) + exchange(outbox, station, 8, 38, 1)
    assert not outbox.is_linked(38) and sum(size for t, size, _ in traffic if t > 20) < 3000
    outbox.offer([target(41, '<b>"é')], {41: JPEG})
    traffic += exchange(outbox, station, 38, 75, 0.1)
    times, sizes = np.transpose([each[:2] for each in traffic])
    assert max(sizes[(t <= times) & (times < t + 10)].sum() for t in times) * 8 / 10 <= 20_000
    late = Station(tmp_path / "b.geojson")
    exchange(outbox, late, 75, 115, 0.1)
    for each, name in ((station, "a"), (late, "b")):
        each.save()
        features = json.loads((tmp_path / f"{name}.geojson").read_text())["features"]
        assert sorted(f["properties"]["target_id"] for f in features) == list(range(1, 42))
        assert {(tmp_path / f["properties"]["crop"]).read_bytes() for f in features} == {JPEG}
    last = late.features["000000ab-41"]
    assert last["geometry"]["coordinates"] == [-8.7654321, 47.1234567] and not outbox.backlog
    expected = {"class": '<b>"é', "score": 0.6, "sigma_m": 2, "velocity": [1.5, 0], "stamp": 3}
    assert last["properties"].items() >= expected.items()
    assert Station(tmp_path / "b.geojson").features == late.features


def test_the_important_go_first_and_updates_are_rare(tmp_path):
    outbox, station = Outbox(1, 20, ["person"]), Station(tmp_path / "a.geojson")
    offered = [target(1, score=0.5), target(2, score=0.9), target(3, "person", 0.3)]
    outbox.offer(offered, dict.fromkeys((1, 2, 3), JPEG))
    sent = [(d.kind, d.body[3]) for *_, d in exchange(outbox, station, 0, 3) if d.body]
    assert sent == [(Kind.EVENTS, 3), (Kind.CROP, 3), (Kind.EVENTS, 2), (1, 2), (1, 1)]
    updates = []
    for second in range(3, 23):
        outbox.offer([target(1, east=0.1 * (second % 2)), target(2, east=5.0 * second)], {})
        updates += [d.body[3] for *_, d in exchange(outbox, station, second, second + 1) if d.body]
    assert updates == [2] * 4


def test_a_late_datagram_changes_nothing_and_a_damaged_one_is_refused(tmp_path):
    station, random = Station(tmp_path / "a.geojson"), np.random.default_rng(0)
    for number in (2, 1):
        data = Datagram(Kind.EVENTS, 1, 5, number, encode_event(target(1, east=number))).encode()
        station.receive(data)
    assert station.features["00000001-1"]["properties"]["map_xyz"][0] == 2
    for damaged in (b"", b"UD\x02" + data[3:], data[:-1], data[:16] + random.bytes(30)):
        with pytest.raises(ValueError):
            station.receive(damaged)


@pytest.mark.parametrize(
    ("address", "content", "message"),
    [
        ("127.0.0.1:1", '{"type": "FeatureCollection", "features": []}', "was not written by"),
        ("127.0.0.1", "", "HOST:PORT"),
        ("127.0.0.1:99999", "", "HOST:PORT"),
    ],
)
def test_receive_refuses_anothers_file_and_a_bad_address(tmp_path, address, content, message):
    (out := tmp_path / "a.geojson").write_text(content)
    result = CliRunner().invoke(main, ["receive", address, "--out", str(out)])
    assert result.exit_code and message in result.output and out.read_text() == content


def test_the_best_crop_is_kept_and_fits_one_datagram():
    pixels = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    crops, box = Crops({}), np.float32([[50, 50, 200, 150]])
    for score, shade in ((0.5, 0), (0.9, 255), (0.6, 0)):
        pixels[90:110, 115:135] = shade
        found = Detections(box, np.float32([score]), np.array([0]), ("car",))
        crops.add(Frame(pixels, 0, 0), found, np.array([7]))
    crops.remove({7: 3})
    jpeg = crops.take({3, 7})[3].jpeg
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert len(jpeg) <= MOST_CROP_BYTES and picture[30, 32] > 200 and not crops.take({3})


def test_a_map_file_keeps_its_targets_and_refuses_other_files(tmp_path):
    with closing(MapFile(tmp_path / "new/map")) as file:
        assert file.read() is None
        file.write(StoredMap(5, [target(1), target(2)], {1: Crop(1.0, b"a"), 2: Crop(2.0, b"b")}))
        file.write(StoredMap(5, [target(2, east=3.0)], {}), removed=[1])
    with closing(MapFile(tmp_path / "new/map")) as file:
        assert file.read() == (5, [target(2, east=3.0, state=State.LOST)], {2: (2.0, b"b")})
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE bag (x)")
    (tmp_path / "text").write_text("notes" * 100)
    for name, cause in (("other", "another program's"), ("text", "not a database")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(UavDetectionError, match=cause):
            MapFile(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_map_file_of_format_1_opens(tmp_path):
    fields = """{"id": 1, "state": 1, "class_name": "car", "score": 0.6, "sightings": 9,
        "first": 1000000000, "last": 3000000000, "position": [0, 2, 0],
        "covariance": [4, 0, 0, 0, 1, 0, 0, 0, 1], "velocity": [1.5, 0],
        "coordinates": [47.1234567, -8.7654321], "velocity_variance": 0.1, "size": 3,
        "frame": 7, "track_id": 2, "votes": {"car": 5}}"""
    with closing(sqlite3.connect(tmp_path / "map")) as database:
        database.executescript(f"""
            PRAGMA application_id = 1430345293; PRAGMA user_version = 1;
            CREATE TABLE map AS SELECT 5 AS identity;
            CREATE TABLE targets AS SELECT 1 AS id, '{fields}' AS fields;
            CREATE TABLE crops AS SELECT 1 AS id, 2.5 AS merit, x'ffd8' AS jpeg;
        """)
    with closing(MapFile(tmp_path / "map")) as file:
        assert file.read() == (5, [target(1, state=State.LOST)], {1: (2.5, b"\xff\xd8")})

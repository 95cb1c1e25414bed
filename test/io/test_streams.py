import itertools
import json
import signal
import socket
import subprocess
import sys
import threading
import time

import av
import numpy as np
import pytest
from autopilots import START, Recorder
from click.testing import CliRunner
from senders import MEDIAMTX, PASSWORD, Server, encode, free_port, greys, number_of, sending

from uav_detection.cli.main import main
from uav_detection.core.frame import Origin
from uav_detection.datasets.flights import BagRecording
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import FrameHeader, deserialise
from uav_detection.io.sources import open_source
from uav_detection.io.streams import opening
from uav_detection.io.streams.addresses import with_quoted_login, without_password
from uav_detection.io.streams.decoding import Codec, Packet, PacketDecoder
from uav_detection.io.streams.live_decoder import LiveDecoder
from uav_detection.io.streams.messages import packet_of
from uav_detection.io.streams.receiver import Lateness

needs_server = pytest.mark.skipif(not MEDIAMTX, reason="mediamtx is not installed")
PACKETS = {codec: encode(greys(20), codec, key_every=5) for codec in ("h264", "hevc")}


@pytest.fixture(autouse=True)
def deadline():
    """A stream has no end, so a fault would hang its test."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("no frames came"))
    signal.alarm(90)
    yield
    signal.alarm(0)


def assert_streams(url):
    frames = iter(open_source(url, live=True))
    first = list(itertools.islice(frames, 3))
    frames.close()
    assert {frame.size for frame in first} == {(160, 96)}
    assert all(0 <= number_of(frame) < 20 and frame.pixels.std() < 3 for frame in first)
    assert abs(first[-1].stamp - time.time_ns()) < 60e9


@pytest.mark.parametrize(
    ("kind", "codec"),
    [
        ("mpegts", "h264"),
        ("mpegts", "hevc"),
        ("rtp", "h264"),
        ("rtp", "hevc"),
        ("rtp_mpegts", "h264"),
    ],
)
def test_a_udp_port_is_read_whatever_it_carries(kind, codec):
    place = f"://127.0.0.1:{free_port()}"
    with sending(PACKETS[codec], ("udp" if kind == "mpegts" else "rtp") + place, kind, codec, 100):
        assert_streams(f"udp{place}")


def test_lost_datagrams_are_survived(scene):
    """Every seventh is lost at first, which damages every key frame."""
    ports, done = (free_port(), free_port()), threading.Event()

    def relay():
        with socket.socket(type=socket.SOCK_DGRAM) as link:
            link.bind(("127.0.0.1", ports[0]))
            for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                datagram = link.recv(2048)
                if number % 7 or number > 300:
                    link.sendto(datagram, ("127.0.0.1", ports[1]))

    packets = encode([scene.frame] * 4, size=(320, 240))
    whole = PacketDecoder().decode(Packet(packets[0], Codec("h264"), FrameHeader(1), 0))[0].pixels()
    with sending(packets, f"rtp://127.0.0.1:{ports[0]}", "rtp", rate=100):
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        frames = iter(open_source(f"udp://127.0.0.1:{ports[1]}", live=True))
        assert any(np.array_equal(frame.pixels, whole) for frame in frames)
        frames.close()
        done.set()
        thread.join()


@needs_server
def test_predict_reads_rtsp_until_it_is_stopped_and_shows_no_password(tmp_path):
    with Server(tmp_path) as server, sending(PACKETS["hevc"], server.input_url, codec="hevc"):
        assert_streams(server.url.replace("rtsp", "rtspu"))
        command = [sys.executable, "-c", "from uav_detection.cli.main import main; main()"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*command, "predict", server.url], **pipes) as process:
            try:
                lines = []
                while not lines or not lines[-1].startswith("{"):
                    lines.append(process.stdout.readline())
                    assert lines[-1], lines
            finally:
                process.terminate()
            output = "".join(lines) + process.stdout.read()
    assert process.returncode == 0 and "s3cr" not in output and "Traceback" not in output
    assert json.loads(lines[-1])["source"] == f"rtsp://***@127.0.0.1:{server.port}/camera"


def test_a_server_that_never_answers_counts_as_silent(monkeypatch):
    monkeypatch.setattr(opening, "_OPENING_SECONDS", 0.2)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises((TimeoutError, av.ExitError)),
    ):
        opening.open_container(f"rtsp://127.0.0.1:{server.getsockname()[1]}/camera")


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:hunter2@cam:554/a",
        "rtsp://me:a@b/hunter2#?@cam/a",
        "rtsp://cam/user=me&password=hunter2&channel=1",
        "rtsp://cam/user=me_password=hunter2_channel=1",
        "rtsp://cam/a?PWD=hunter2",
        "Path 'rtsp:/me:hunter2@cam' does not exist",
    ],
)
def test_a_password_is_hidden_wherever_cameras_take_it(url):
    assert "hunter2" not in without_password(url) and "cam" in without_password(url)


def test_a_login_is_quoted_once_and_a_path_is_not():
    assert with_quoted_login("rtsp://me:a/b#%%41@cam/a") == "rtsp://me:a%2Fb%23%25%41@cam/a"
    for url in ("rtsp://cam:554/a@b", "udp://@:5600", "rtsp://cam/a"):
        assert with_quoted_login(url) == url
    assert without_password("udp://@:5600") == "udp://@:5600"


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("predict rtps://{}", "does not exist"),
        ("eval rtsp://{}", "does not exist"),
        ("predict rtsp://{} --topic a", "not a bag"),
        ("predict rtsp://{} --format geojson --mount 0,9,0", "no bag"),
        ("predict udp://127.0.0.1", "needs the port"),
    ],
)
def test_mistakes_are_named_without_the_password(command, text):
    with socket.create_server(("127.0.0.1", 0)) as own:
        camera = f"me:{PASSWORD}@127.0.0.1:{own.getsockname()[1]}"
        output = CliRunner().invoke(main, command.format(camera).split()).output
    assert text in output and "s3cr" not in output


def test_stamps_lose_the_networks_jitter_and_follow_a_restarted_clock():
    lateness, random = Lateness(), np.random.default_rng(0)
    taken = np.arange(600) / 30
    arrived = 50 + taken + np.where(random.random(600) < 0.3, 0, random.uniform(0, 0.03, 600))
    stamps = [
        each - lateness.of(sent % 10, each) for sent, each in zip(taken, arrived, strict=True)
    ]
    settled = taken % 10 > 0.5
    np.testing.assert_allclose(np.array(stamps)[settled], 50 + taken[settled], atol=0.01)


def test_a_decoder_that_falls_behind_goes_on_from_a_key_frame():
    pictures, skipped, caught_up = [], [], threading.Event()

    def take(picture):
        pictures.append(number_of(picture.frame(Origin())))
        caught_up.wait()

    decoder = LiveDecoder(take, lambda frames, cause: skipped.append((frames, cause)))
    for number, data in enumerate(PACKETS["hevc"]):
        decoder.put(Packet(data, Codec("hevc"), FrameHeader(1), number * 10**8))
        while not pictures:
            time.sleep(0.01)
    caught_up.set()
    while pictures[-1] < 19:
        time.sleep(0.01)
    decoder.stop()
    assert pictures == [0, 15, 16, 17, 18, 19]
    assert skipped[0][0] == 11 and "cannot keep up" in skipped[0][1]


def test_a_camera_devices_raw_frames():
    packet = Packet(
        bytes([90, 128] * 8), Codec("rawvideo", None, (4, 2, "yuyv422")), FrameHeader(1), 0
    )
    (picture,) = PacketDecoder().decode(packet)
    np.testing.assert_allclose(picture.pixels(), np.full((2, 4, 3), 86), atol=2)


def video_bag(path, kind, text, packets):
    recorder = Recorder(None)
    for place, packet in enumerate(packets):
        fields = {"format": text, "encoding": text, "data": np.frombuffer(packet, np.uint8)}
        fields |= {"timestamp": recorder.time(packet.pts), "frame_id": "eye"}
        recorder.add(place, "/video", kind, "eye", packet.pts, **fields)
    return recorder.save(path)


@pytest.mark.parametrize(
    ("kind", "text", "codec"),
    [
        ("ffmpeg_image_transport_msgs/FFMPEGPacket", "libx264", "h264"),
        ("ffmpeg_image_transport_msgs/FFMPEGPacket", "hevc;nv12;bgr8;bgr8", "hevc"),
        ("foxglove_msgs/CompressedVideo", "h265", "hevc"),
        ("sensor_msgs/CompressedImage", "h264", "h264"),
    ],
)
def test_video_in_a_bag_keeps_each_pictures_stamp_through_reordering(tmp_path, kind, text, codec):
    packets = encode(greys(20), codec, preset="veryfast")[2:]  # the recording starts late
    assert [each.pts for each in packets] != sorted(each.pts for each in packets)
    source = open_source(video_bag(tmp_path / "bag", kind, text, packets))
    frames = list(source)
    source.require_all_read()
    assert [number_of(frame) for frame in frames] == list(range(10, 20))
    stamps = [START + number * 10**9 for number in range(10, 20)]
    assert [(each.stamp, each.frame_id) for each in frames] == [(each, "eye") for each in stamps]
    assert BagRecording(source.bag).stamps == stamps
    played = packet_of(deserialise(next(source.replay({})).serialised, source.image_type), 0)
    assert (played.codec.name, bytes(played.data)) == (codec, bytes(packets[0]))


def test_a_bag_says_why_its_video_gives_no_frames(tmp_path):
    for name, packets, text in (
        ("av1", PACKETS["h264"], "'av1' is neither"),
        ("h264", PACKETS["h264"][1:5], "no key frame"),
    ):
        with pytest.raises(UavDetectionError, match=text):
            list(
                open_source(
                    video_bag(tmp_path / name, "foxglove_msgs/CompressedVideo", name, packets)
                )
            )

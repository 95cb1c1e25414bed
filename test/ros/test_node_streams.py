"""Video through the real node: from a real RTSP server, and from a topic."""

import array
import itertools

import pytest
from rig import ERROR, class_names, header, node_command, running
from senders import MEDIAMTX, Server, encode, sending

# isort: split
from rcl_interfaces.msg import Log, ParameterEvent
from sensor_msgs.msg import CompressedImage

from uav_detection.io.bags.message_types import header_of
from uav_detection.io.sources import open_source
from uav_detection.io.streams.decoding import PacketDecoder
from uav_detection.io.streams.messages import packet_of

pytestmark = pytest.mark.usefixtures("ros")


@pytest.fixture
def junction(request, scene):
    try:
        path = request.getfixturevalue("real_data") / "video/junction.mp4"
    except pytest.skip.Exception:
        return [scene.frame] * 10
    return [frame.pixels for frame in itertools.islice(open_source(path), 10)]


def rightmost(answer):
    return max((each.bbox.center.position.x for each in answer.detections), default=0)


@pytest.mark.skipif(not MEDIAMTX, reason="mediamtx is not installed")
def test_the_node_outlives_whatever_a_stream_does(tmp_path, junction):
    large, small = (encode(junction, size=size) for size in ((960, 540), (640, 360)))
    server = Server(tmp_path)
    # At two frames a second, the detector is far slower than the stream.
    settings = f"video:='{server.url}'", "video_frame_id:=eye", "max_rate:=2", "input_timeout:=1"
    with running(node_command(*settings)) as rig:
        said = rig.listen(ParameterEvent, "/parameter_events"), rig.listen(Log, "/rosout")

        video = rig.listen(CompressedImage, "detector/video")

        def answer(condition=rightmost):
            rig.answers.clear()
            rig.wait(lambda: rig.answers and condition(rig.answers[-1]))
            return rig.answers[-1]

        assert "***@127.0.0.1" in rig.status("input", ERROR, "Connection refused")[0]
        with server, sending(large, server.input_url) as sender:
            first = answer(lambda each: rightmost(each) > 640)
            assert "car" in class_names(first) and first.header.frame_id == "eye"
            sender.keeps = lambda number: number % 3 != 1
            answer()
            sender.packets, sender.keeps = small, lambda number: True
            answer(lambda each: 0 < rightmost(each) < 640)
            sender.keeps = lambda number: False
            rig.status("input", ERROR, "Nothing comes")
            sender.keeps = lambda number: True
            answer()
        with server, sending(large, server.input_url):
            last = answer(lambda each: rightmost(each) > 640)
            counts = rig.status("input")[1]
        # No frame queues up for the detector: all but the newest are dropped.
        outcomes = sum(int(counts[name]) for name in ("answered", "dropped", "broken"))
        assert int(counts["dropped"]) > 10 and int(counts["received"]) - outcomes <= 3
        # A recorder that starts late gets video that decodes, with the detections' stamps.
        decoder = PacketDecoder()
        pictures = (each for sent in video[3:] for each in decoder.decode(packet_of(sent, 0)))
        assert header_of(last) in {picture.header for picture in pictures}
        assert "s3cr" not in f"{rig.get('video')} {said} {rig.reports} {rig.log}"


def test_h264_on_a_compressed_topic(junction):
    packets = itertools.cycle(encode(junction, size=(640, 360), key_every=5))
    with running([*node_command(), "-r", "camera/image_raw:=h264/compressed"]) as rig:
        rig.advertise(CompressedImage, "h264/compressed")
        rig.wait(rig.images.get_subscription_count)
        sent = []
        while len(rig.answers) < 3 and len(sent) < 600:
            sent.append(header(len(sent) + 1))
            data = array.array("B", bytes(next(packets)))
            rig.images.publish(CompressedImage(header=sent[-1], format="h264", data=data))
            rig.pause(0.1)
        assert rig.answers[-1].header in sent and "car" in class_names(rig.answers[-1])

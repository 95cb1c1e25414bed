"""A real RTSP server on loopback, and a camera that sends to it or to a UDP port."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
import cv2
import numpy as np

MEDIAMTX = os.environ.get("MEDIAMTX") or shutil.which("mediamtx")
PASSWORD = "s3cr#t@1"  # with signs that a URL gives a meaning to
_SERVER = """
logLevel: error
rtspAddress: 127.0.0.1:{port}
rtspTransports: [udp, tcp]
rtpAddress: 127.0.0.1:{rtp}
rtcpAddress: 127.0.0.1:{rtcp}
rtmp: no
hls: no
webrtc: no
srt: no
api: no
metrics: no
pprof: no
playback: no
authInternalUsers:
- {{user: any, permissions: [{{action: publish}}]}}
- {{user: pilot, pass: "{password}", permissions: [{{action: read}}]}}
paths: {{camera: }}
"""


def free_port(kind=socket.SOCK_DGRAM):
    """An even one whose successor is free too, as RTP needs."""
    while True:
        with socket.socket(type=kind) as first, socket.socket(type=kind) as second:
            first.bind(("127.0.0.1", 0))
            port = first.getsockname()[1]
            with suppress(OSError):
                second.bind(("127.0.0.1", port ^ 1))
                return port & ~1


def encode(frames, codec="h264", size=None, rate=30, key_every=10, **options):
    """A packet for each frame, with the parameter sets before each key frame."""
    encoder = av.CodecContext.create({"h264": "libx264", "hevc": "libx265"}[codec], "w")
    encoder.time_base, encoder.framerate = Fraction(1, rate), rate
    encoder.pix_fmt, encoder.gop_size = "yuv420p", key_every
    steady = {"x264-params": "scenecut=0:b-adapt=0"}
    if codec == "hevc":
        steady = {"x265-params": "scenecut=0:b-adapt=0:open-gop=0:log-level=none"}
    encoder.options = steady | (options or {"preset": "ultrafast", "tune": "zerolatency"})
    packets = []
    for number, frame in enumerate(frames):
        frame = cv2.resize(frame, size) if size else frame
        if not number:
            encoder.height, encoder.width = frame.shape[:2]
        picture = av.VideoFrame.from_ndarray(frame, "bgr24")
        picture.pts = number
        packets += encoder.encode(picture)
    return packets + encoder.encode(None)


def greys(count, size=(160, 96)):
    """Frames that show their own number."""
    return [np.full((*size[::-1], 3), 20 + 10 * number, np.uint8) for number in range(count)]


def number_of(frame):
    return round((frame.pixels.mean() - 20) / 10)


class Server:
    def __init__(self, folder):
        self.port, rtp = free_port(socket.SOCK_STREAM), free_port()
        self._file = folder / "mediamtx.yml"
        text = _SERVER.format(port=self.port, rtp=rtp, rtcp=rtp + 1, password=PASSWORD)
        self._file.write_text(text)
        self.input_url = f"rtsp://127.0.0.1:{self.port}/camera"
        self.url = self.input_url.replace("//", f"//pilot:{PASSWORD}@")

    def start(self):
        self.process = subprocess.Popen([MEDIAMTX, self._file], cwd=self._file.parent)
        while True:
            assert self.process.poll() is None
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.01)

    def stop(self, *_):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, stop


class Sender:
    """Sends `packets` round and round. It and `keeps` may be changed meanwhile."""

    def __init__(self, packets, codec, rate):
        self.packets, self._codec, self._rate = packets, codec, rate
        self.keeps = lambda number: True
        self.stopping = threading.Event()

    def run(self, url, kind):
        options = {"rtsp_transport": "tcp"} if kind == "rtsp" else {"flush_packets": "1"}
        with (
            suppress(av.FFmpegError),  # the server may go
            av.open(url, "w", kind, container_options=options) as output,
        ):
            stream = output.add_mux_stream(self._codec, self._rate, width=16, height=16)
            started, number = time.monotonic(), 0
            while not self.stopping.wait(started + number / self._rate - time.monotonic()):
                packets = self.packets
                if self.keeps(number):
                    source = packets[number % len(packets)]
                    packet = av.Packet(bytes(source))
                    packet.stream, packet.is_keyframe = stream, source.is_keyframe
                    packet.time_base = Fraction(1, self._rate)
                    packet.pts = packet.dts = number
                    output.mux(packet)
                number += 1


@contextmanager
def sending(packets, url, kind="rtsp", codec="h264", rate=30):
    sender = Sender(packets, codec, rate)
    if kind != "rtsp":  # whose own socket would be on every interface
        url += "?localaddr=127.0.0.1&pkt_size=1316"
    thread = threading.Thread(target=sender.run, args=(url, kind), daemon=True)
    thread.start()
    try:
        yield sender
    finally:
        sender.stopping.set()
        thread.join()

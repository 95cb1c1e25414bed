"""Streams a video at 1080p and 30 Hz from mediamtx into the node, and restarts the server."""

from __future__ import annotations

import importlib
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import rclpy
from soak import Watcher

from uav_detection.core.frame import Origin
from uav_detection.detector import Detector
from uav_detection.io.bags.message_types import FrameHeader, header_of
from uav_detection.io.sources import open_source
from uav_detection.io.streams.addresses import URL_VARIABLE
from uav_detection.io.streams.decoding import Codec, Packet, PacketDecoder
from uav_detection.io.topics import NODE_NAME
from uav_detection.msg import FrameTimings
from uav_detection.ros.isolation import isolate

sys.path.append(str(Path(__file__).parents[1] / "test"))
senders: Any = importlib.import_module("senders")

SIZE, RATE, FRAMES, BITS_PER_SECOND = (1920, 1080), 30, 90, "4M"
OUTAGE_SECONDS = 2


def alone_ms(packets: list[Any], codec: str) -> float:
    """Decoding, converting and detecting in one thread, with nothing else to do."""
    decoder, detector, times = PacketDecoder(), Detector(), []
    for packet in packets:
        started = time.monotonic()
        for picture in decoder.decode(Packet(packet, Codec(codec), FrameHeader(1), 0)):
            detector(picture.frame(Origin()).pixels)
        times.append(time.monotonic() - started)
    return round(float(np.median(times)) * 1000, 1)


def spread(values: Any) -> dict[str, float]:
    figures = np.percentile(values, [50, 99, 100]).round(2).tolist()
    return dict(zip(("median", "p99", "max"), figures, strict=True))


class StreamWatcher(Watcher):
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        super().__init__(process)
        self.work_ms: list[float] = []
        self.age_ms: list[float] = []
        self.node.create_subscription(FrameTimings, f"{NODE_NAME}/timings", self._note, 100)

    def _note(self, times: FrameTimings) -> None:
        stages = times.decode_ms, times.preprocess_ms, times.inference_ms, times.postprocess_ms
        self.work_ms.append(sum(stages))
        self.age_ms.append((time.time_ns() - header_of(times).stamp) / 1e6)

    def spin_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.spin()

    def spin_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.spin_until(lambda: time.monotonic() > end)

    def seconds_to_answer(self) -> float:
        started, answers = time.monotonic(), self.answers
        self.spin_until(lambda: self.answers > answers)
        return time.monotonic() - started


@click.command(help=__doc__)
@click.argument("video", type=click.Path(exists=True, path_type=Path))
@click.option("--minutes", default=30.0, show_default=True)
@click.option("--reconnections", default=20, show_default=True)
@click.option("--codec", type=click.Choice(["h264", "hevc"]), default="h264", show_default=True)
@click.option("--max-rate", default=0.0, help="The node's. Every packet is decoded all the same.")
def main(video: Path, minutes: float, reconnections: int, codec: str, max_rate: float) -> None:
    isolate()
    rclpy.init()
    frames = (frame.pixels for frame in itertools.islice(open_source(video), FRAMES))
    options = {"preset": "superfast", "tune": "zerolatency", "b": BITS_PER_SECOND}
    packets = senders.encode(frames, codec, SIZE, RATE, key_every=RATE, **options)
    alone, resumed = alone_ms(packets, codec), []
    with TemporaryDirectory() as folder:
        server = senders.Server(Path(folder))
        command = [
            "-m",
            "uav_detection.ros.detector_node",
            "--ros-args",
            "-p",
            f"max_rate:={max_rate}",
        ]
        node = subprocess.Popen(
            [sys.executable, *command], env={**os.environ, URL_VARIABLE: server.url}
        )
        try:
            watcher = StreamWatcher(node)
            watcher.spin_until(lambda: watcher.values.get("runtime", "none") != "none")
            for _ in range(reconnections + 1):
                watcher.spin_for(OUTAGE_SECONDS)
                with server, senders.sending(packets, server.input_url, codec=codec):
                    resumed.append(watcher.seconds_to_answer())
                    watcher.spin_for(minutes * 60 / (reconnections + 1))
            descriptors = len(list(Path(f"/proc/{node.pid}/fd").iterdir()))
        finally:
            node.terminate()
    total, memory = np.array(watcher.total_ms), watcher.memory
    count = min(len(total), len(watcher.work_ms))
    figures = {
        **{name: watcher.values[name] for name in ("received", "answered", "dropped", "broken")},
        "decode_and_detect_alone_ms": alone,
        "decode_and_detect_in_node_ms": spread(watcher.work_ms),
        "packet_to_detection_ms": spread(total),
        "ratio_in_node": spread(total[:count] / watcher.work_ms[:count]),
        "frame_age_at_a_subscriber_ms": spread(watcher.age_ms),
        "seconds_from_the_servers_return": spread(resumed),
        "median_resident_mb_of_each_minute": [
            round(float(np.median(memory[start : start + 60])), 1)
            for start in range(0, len(memory), 60)
        ],
        "open_files_at_the_end": descriptors,
        "exit_status": node.wait(),
    }
    click.echo(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()

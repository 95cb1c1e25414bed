"""The downlink between two network namespaces: 57 kbit/s, 10% loss and a 30 s outage. Needs root.

The kernel's token bucket shapes the link. A relay loses datagrams both ways and makes the outage,
since not every kernel has netem. The targets are those of a simulated flight over a real image.
"""

from __future__ import annotations

import json
import os
import random
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from uav_detection.core.settings import NodeSettings
from uav_detection.downlink.mission import Mission
from uav_detection.io.images import read_image
from uav_detection.pipeline import Pipeline
from uav_detection.simulation.passes import DownwardCamera, PoseDrift, straight_pass

_RELAY, _STATION, _LOSS, _OUTAGE = ("10.99.0.2", 14660), ("127.0.0.1", 14661), 0.1, (8, 38)
_HEADERS = 42  # Ethernet, IPv4 and UDP


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command(hidden=True)
@click.argument("log", type=Path)
def relay(log: Path) -> None:
    air, ground = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    air.bind(_RELAY)
    ground.bind((_STATION[0], 0))
    chance, started = random.Random(0), 0.0
    with log.open("w", buffering=1) as lines:
        while True:
            for side in select.select([air, ground], [], [])[0]:
                data, sender = side.recvfrom(2048)
                if side is air:
                    aircraft, started = sender, started or time.monotonic()
                seconds = time.monotonic() - started
                print(seconds, len(data) + _HEADERS, file=lines)
                if chance.random() >= _LOSS and not _OUTAGE[0] <= seconds < _OUTAGE[1]:
                    ground.sendto(data, _STATION) if side is air else air.sendto(data, aircraft)


@main.command(hidden=True)
@click.argument("image", type=Path)
def fly(image: Path) -> None:
    settings = NodeSettings(track=True, mount="0,90,0", downlink="{}:{}".format(*_RELAY))
    still, pipeline, drift = read_image(image), Pipeline(settings), PoseDrift(0)
    camera = DownwardCamera((still.shape[1] // 2, still.shape[0]), 0.1, 80)
    mission, end = Mission(pipeline, settings), still.shape[1] * 0.07
    started = time.monotonic()
    for shot in straight_pass(-end, end, 0, end / 15, 3):
        time.sleep(max(0, started + shot.seconds - time.monotonic()))
        mission.add(
            pipeline(camera.frame(camera.picture(still, shot), shot, drift.at(shot.seconds)))
        )
        mission.deliver(mission.take())
    pipeline.target_map.end_visit()
    mission.deliver(mission.take())
    while mission.sender and mission.sender.backlog:
        time.sleep(0.1)
    click.echo(json.dumps([each.id for each in pipeline.target_map.targets()]))


@contextmanager
def _namespaces() -> Iterator[tuple[str, str]]:
    air, ground = (f"uav-{side}-{os.getpid()}" for side in ("air", "ground"))
    steps = [f"ip netns add {air}", f"ip netns add {ground}"]
    steps.append(f"ip -n {air} link add radio type veth peer name radio netns {ground}")
    for number, name in enumerate((air, ground), 1):
        steps += [
            f"ip -n {name} address add 10.99.0.{number}/24 dev radio",
            *(f"ip -n {name} link set {device} up" for device in ("radio", "lo")),
            f"tc -n {name} qdisc add dev radio root tbf rate 57kbit burst 1600 latency 1s",
        ]
    try:
        for step in steps:
            subprocess.run(step.split(), check=True)
        yield air, ground
    finally:
        for name in (air, ground):
            subprocess.run(["ip", "netns", "delete", name])


@main.command()
@click.argument("image", type=click.Path(exists=True))
def run(image: str) -> None:
    with _namespaces() as (air, ground), TemporaryDirectory() as folder:
        out, log = Path(folder, "targets.geojson"), Path(folder, "traffic")
        receive = ["uav-detect", "receive", "{}:{}".format(*_STATION), "--out", str(out)]
        with ExitStack() as stack:
            for words in (receive, [sys.executable, __file__, "relay", str(log)]):
                command = ["ip", "netns", "exec", ground, *words]
                process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
                stack.callback(process.terminate)
            flight = ["ip", "netns", "exec", air, sys.executable, __file__, "fly", image]
            confirmed = set(json.loads(subprocess.check_output(flight, timeout=600)))
        arrived = [each["properties"] for each in json.loads(out.read_text())["features"]]
        times, sizes = np.loadtxt(log).T
    with_crops = {each["target_id"] for each in arrived if "crop" in each}
    busiest = max(sizes[(start <= times) & (times < start + 10)].sum() for start in times)
    click.echo(
        f"{len(confirmed & with_crops)} of {len(confirmed)} targets arrived with a crop, in "
        f"{times[-1]:.0f} s. The busiest 10 s took {busiest * 8 / 10_000:.1f} kbit/s, both ways."
    )


if __name__ == "__main__":
    main()

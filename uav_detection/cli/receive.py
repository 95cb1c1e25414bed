"""`uav-detect receive`."""

from __future__ import annotations

import logging
from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.core.stopping import stop_on_signals
from uav_detection.downlink.protocol import open_socket, parse_address
from uav_detection.downlink.station import Station
from uav_detection.errors import UavDetectionError

logger = logging.getLogger(__name__)


@click.command()
@click.argument("address", metavar="HOST:PORT")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The GeoJSON file. It keeps an earlier run's targets. Crops go in a folder beside it.",
)
@options.overwrite
def receive(address: str, out: Path, overwrite: bool) -> None:
    """Write the targets of a node's downlink as they come. HOST is this machine, on the radio."""
    station = Station(out, overwrite)
    try:
        link, own = open_socket(parse_address(address))
        link.bind(own)
    except OSError as error:
        raise UavDetectionError(f"Cannot listen on {address}: {error.strerror}.") from error
    with link:
        stop = stop_on_signals()
        logger.info("Listening on %s. Ctrl-C stops.", address)
        station.serve(link, stop)
    logger.info("%s has %d targets.", out, len(station.features))

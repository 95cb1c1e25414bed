"""The ground's end of the downlink: datagrams in, GeoJSON and crops out."""

from __future__ import annotations

import json
import logging
import secrets
import socket
import threading
import time
from pathlib import Path
from typing import Any

from uav_detection.core.files import atomic_path, check_outputs, parse_json, read_text
from uav_detection.downlink.protocol import Datagram, Kind, decode_crop, decode_events
from uav_detection.errors import UavDetectionError
from uav_detection.formats.geojson import FORMAT_VERSION, collection, map_feature

logger = logging.getLogger(__name__)

_SOURCE = {"source": "downlink"}
_WRITE_SECONDS, _SILENCE_SECONDS = 0.5, 15.0


def _earlier_features(path: Path) -> dict[str, Any]:
    if not path.is_file() or not path.stat().st_size:
        return {}
    remedy = "Choose another file, or pass --overwrite to replace it."
    earlier = parse_json(read_text(path, 256), path)
    try:
        if earlier["format_version"] != FORMAT_VERSION:
            raise UavDetectionError(f"{path} has the format of another release. {remedy}")
        if earlier["source"] == _SOURCE["source"]:
            return {each["id"]: each for each in earlier["features"] if each["properties"].keys()}
    except (KeyError, TypeError, AttributeError):
        pass
    raise UavDetectionError(f"{path} was not written by `uav-detect receive`. {remedy}")


class Station:
    """It adds to a file of its own from an earlier run, so that a restart loses nothing."""

    def __init__(self, out: Path, overwrite: bool = False) -> None:
        check_outputs([out], [], overwrite=True)
        self._out, self._crops = out, out.with_name(f"{out.stem}_crops")
        self.features = {} if overwrite else _earlier_features(out)
        self._session, self._unsaved = secrets.randbits(32), True
        self._newest: dict[tuple[Kind, str], tuple[int, int]] = {}  # a session and a number

    def _is_newest(self, datagram: Datagram, key: str) -> bool:
        session, number = self._newest.get((datagram.kind, key), (None, 0))
        if session == datagram.session and number > datagram.number:
            return False
        self._newest[datagram.kind, key] = datagram.session, datagram.number
        self._unsaved = True
        return True

    def _link_crop(self, key: str) -> None:
        if key in self.features and (self._crops / f"{key}.jpg").is_file():
            self.features[key]["properties"]["crop"] = f"{self._crops.name}/{key}.jpg"

    def receive(self, data: bytes) -> bytes:
        """Returns the acknowledgement. Raises ValueError for what is no datagram of ours."""
        datagram = Datagram.decode(data)
        prefix = f"{datagram.map_identity:08x}-"
        if datagram.kind == Kind.ACKNOWLEDGEMENT:
            raise ValueError("it is from another ground station")
        if datagram.kind == Kind.CROP:
            target_id, jpeg = decode_crop(datagram.body)
            if self._is_newest(datagram, key := f"{prefix}{target_id}"):
                with atomic_path(self._crops / f"{key}.jpg", durable=False) as temporary:
                    temporary.write_bytes(jpeg)
                self._link_crop(key)
        else:
            for target in list(decode_events(datagram.body)):
                if self._is_newest(datagram, key := f"{prefix}{target.id}"):
                    if key not in self.features:
                        place = "{:.6f}, {:.6f}".format(*target.coordinates)
                        logger.info("Target %d: %r at %s", target.id, target.class_name, place)
                    feature = self.features[key] = map_feature(target) | {"id": key}
                    state = target.state.name.lower()
                    feature["properties"] |= {"target_id": target.id, "state": state}
                    self._link_crop(key)
        answer = Datagram(
            Kind.ACKNOWLEDGEMENT, datagram.map_identity, self._session, datagram.number
        )
        return answer.encode()

    def save(self) -> None:
        if self._unsaved:
            with atomic_path(self._out) as temporary:
                whole = collection(list(self.features.values()), **_SOURCE)
                temporary.write_text(json.dumps(whole) + "\n")
            self._unsaved = False

    def serve(self, link: socket.socket, stop: threading.Event) -> None:
        link.settimeout(_WRITE_SECONDS)
        heard, next_save, causes = None, 0.0, set[str]()
        try:
            while not stop.is_set():
                if (now := time.monotonic()) >= next_save:
                    self.save()
                    next_save = now + max(_WRITE_SECONDS, 5 * (time.monotonic() - now))
                if heard and now - heard > _SILENCE_SECONDS:
                    heard = None
                    logger.warning("The link is lost. What is missed will come when it returns.")
                try:
                    data, aircraft = link.recvfrom(2048)
                    link.sendto(self.receive(data), aircraft)
                except TimeoutError:
                    continue
                except (ValueError, OSError) as error:
                    if str(error) not in causes:
                        causes.add(str(error))
                        logger.warning("A datagram was not answered, as %s.", error)
                    continue
                if not heard:
                    logger.info("Linked to %s", aircraft[0])
                heard = time.monotonic()
        finally:
            self.save()

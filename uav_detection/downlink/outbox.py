"""What the ground station still lacks, and in which order it is sent. It knows no socket."""

from __future__ import annotations

import enum
import heapq
import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uav_detection.downlink.protocol import OVERHEAD, Datagram, Kind, encode_crop, encode_event
from uav_detection.geo.mapping.target import MapTarget, State

_UPDATE_SECONDS, _LEAST_MOVE = 5.0, 2.0  # the second in metres
_EVENTS_A_DATAGRAM = 4
_PATIENCE, _HEARTBEAT, _SILENCE = 3.0, 1.0, 5.0  # seconds
_WINDOW = 8  # unanswered datagrams, so that a link slower than the budget builds no queue
_HEADROOM = 0.95


class Need(enum.IntEnum):
    """In their order of importance."""

    EVENT = 0
    CROP = 1
    UPDATE = 2
    BETTER_CROP = 3

    @property
    def is_crop(self) -> bool:
        return self in (Need.CROP, Need.BETTER_CROP)


Item = tuple[Need, int]  # with a target's id


class _Unanswered(NamedTuple):
    sent: float
    items: list[Item]


@dataclass
class _Entry:
    target: MapTarget
    jpeg: bytes = b""
    told: MapTarget | None = None  # what was last sent
    told_at: float = -math.inf
    shown: bytes = b""

    @property
    def has_news(self) -> bool:
        now, then = self.target, self.told
        return then is not None and (
            now.class_name != then.class_name
            or (now.state == State.LOST) != (then.state == State.LOST)
            or math.isnan(then.coordinates[0]) > math.isnan(now.coordinates[0])
            or math.dist(now.position, then.position) > max(_LEAST_MOVE, now.sigma)
            or now.sigma < then.sigma / 2
        )


class Outbox:
    """Times are in seconds of a steady clock.

    Args:
        map_identity: Of the map that the targets belong to.
        kilobits: The budget for each second, for both directions and with all headers.
        first: The classes that go before all others, in this order.
    """

    def __init__(self, map_identity: int, kilobits: float, first: Sequence[str] = ()) -> None:
        self._identity, self._session = map_identity, secrets.randbits(32)
        self._seconds_a_byte = 8 / (1000 * kilobits * _HEADROOM)
        self._ranks = {name: rank for rank, name in enumerate(first)}
        self._entries: dict[int, _Entry] = {}
        self._queue: list[tuple[int, Need, float, int]] = []
        self._queued: set[Item] = set()
        self._changed: set[int] = set()  # whose update is not yet due
        self._unanswered: dict[int, _Unanswered] = {}
        self._station: int | None = None
        self._number = 0
        self._heard = self._sent = self._free_at = -math.inf

    @property
    def backlog(self) -> int:
        """Events and crops that the ground station has not acknowledged."""
        return len(self._queued) + sum(len(each.items) for each in self._unanswered.values())

    def is_linked(self, now: float) -> bool:
        # The wait that the budget itself imposes is no silence.
        return now - self._heard < _SILENCE + (self._free_at - self._sent if self._number else 0)

    def offer(self, targets: Iterable[MapTarget], jpegs: Mapping[int, bytes]) -> None:
        for target in targets:
            if target.id not in self._entries:
                self._entries[target.id] = _Entry(target)
                self._push(Need.EVENT, target.id)
            entry = self._entries[target.id]
            had_crop = bool(entry.jpeg)
            entry.target, entry.jpeg = target, jpegs.get(target.id, entry.jpeg)
            if entry.jpeg and not had_crop:
                self._push(Need.CROP, target.id)
            elif entry.shown and entry.shown != entry.jpeg and target.state == State.LOST:
                self._push(Need.BETTER_CROP, target.id)
            if entry.has_news:
                self._changed.add(target.id)

    def remove(self, target_ids: Iterable[int]) -> None:
        for each in target_ids:
            self._entries.pop(each, None)
            self._changed.discard(each)

    def _push(self, need: Need, target_id: int) -> None:
        if (need, target_id) not in self._queued and (entry := self._entries.get(target_id)):
            self._queued.add((need, target_id))
            rank = self._ranks.get(entry.target.class_name, len(self._ranks))
            heapq.heappush(self._queue, (rank, need, -entry.target.score, target_id))

    def _pop(self) -> list[Item]:
        """One crop, or a few events."""
        items: list[Item] = []
        while self._queue and len(items) < _EVENTS_A_DATAGRAM:
            _, need, _, target_id = self._queue[0]
            if items and (need.is_crop or items[0][0].is_crop):
                break
            heapq.heappop(self._queue)
            self._queued.remove((need, target_id))
            if target_id in self._entries:
                items.append((need, target_id))
        return items

    def _body(self, need: Need, target_id: int, now: float) -> bytes:
        entry = self._entries[target_id]
        if need.is_crop:
            entry.shown = entry.jpeg
            return encode_crop(target_id, entry.jpeg)
        entry.told, entry.told_at = entry.target, now
        self._changed.discard(target_id)
        return encode_event(entry.target)

    def _queue_what_is_due(self, now: float) -> None:
        for number in [n for n, each in self._unanswered.items() if now - each.sent > _PATIENCE]:
            for item in self._unanswered.pop(number).items:
                self._push(*item)
        due = {
            each for each in self._changed if now - self._entries[each].told_at > _UPDATE_SECONDS
        }
        self._changed -= due
        for each in due:
            self._push(Need.UPDATE, each)

    def next_datagram(self, now: float) -> bytes | None:
        """The one to send now, if the budget allows any."""
        if now < self._free_at:
            return None
        self._queue_what_is_due(now)
        items = self._pop() if self.is_linked(now) and len(self._unanswered) < _WINDOW else []
        if not items and now - self._sent < _HEARTBEAT:
            return None
        self._number += 1
        if items:
            self._unanswered[self._number] = _Unanswered(now, items)
        kind = Kind.CROP if items and items[0][0].is_crop else Kind.EVENTS
        body = b"".join(self._body(*item, now) for item in items)
        data = Datagram(kind, self._identity, self._session, self._number, body).encode()
        with_answer = 2 * (len(data) + OVERHEAD) - len(body)
        self._sent, self._free_at = now, now + with_answer * self._seconds_a_byte
        return data

    def hear(self, data: bytes, now: float) -> None:
        """A station with another session has just started, and is sent everything."""
        answer = Datagram.decode(data)
        if answer.kind != Kind.ACKNOWLEDGEMENT or answer.map_identity != self._identity:
            return
        self._heard = now
        self._unanswered.pop(answer.number, None)
        if self._station not in (None, answer.session):
            for target_id, entry in self._entries.items():
                self._push(Need.EVENT, target_id)
                if entry.jpeg:
                    self._push(Need.CROP, target_id)
        self._station = answer.session

"""Plays a bag into the detector node, and scores its answers beside those for every frame."""

from __future__ import annotations

import dataclasses
import logging
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import Parameter as ParameterMessage
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import Parameter

from uav_detection.core.model_files import find_model
from uav_detection.core.settings import EVALUATOR_SETTINGS
from uav_detection.detector import Detector, split_names
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.evaluation import answers, tables
from uav_detection.evaluation.assessment import Assessment
from uav_detection.evaluation.class_names import ClassChoice, ClassJoin, parse_renames
from uav_detection.evaluation.outputs import Outputs
from uav_detection.evaluation.protocols import PROTOCOLS
from uav_detection.evaluation.recordings import Recording
from uav_detection.io.bags.message_types import DETECTIONS
from uav_detection.io.bags.reading import Bag
from uav_detection.io.bags.writing import BagWriter
from uav_detection.io.topics import DETECTIONS_TOPIC, NODE_NAME
from uav_detection.ros.model_keeper import DETECTOR_KEYS, Choice
from uav_detection.ros.playback import Playback
from uav_detection.ros.process import run_process

logger = logging.getLogger("uav_detection.ros.evaluator")

_NAME = "evaluator"
_REPLY_SECONDS = 2.0


def _value_of(value: Any) -> Any:
    return Parameter.from_parameter_msg(ParameterMessage(value=value)).value


class Evaluator(Playback):
    def __init__(self, stop: threading.Event, scratch: Path) -> None:
        super().__init__(stop, _NAME)
        if not self.source.bag:
            raise UavDetectionError(
                f"{self.source.path} is no bag. `uav-detect make-bag` makes one."
            )
        values = {
            name: self.declare_parameter(name, setting.default).value
            for name, setting in EVALUATOR_SETTINGS.items()
        }
        if values["protocol"] not in PROTOCOLS:
            raise UavDetectionError(f"No such protocol. {suggest(values['protocol'], PROTOCOLS)}")
        self._protocol = PROTOCOLS[values["protocol"]]
        self._renames = parse_renames(split_names(values["rename"]))
        truth, json_file, report = (
            Path(values[name]).expanduser() if values[name] else None
            for name in ("truth", "json", "report")
        )
        self._footage = Recording(
            self.source.path, self.source.topic, values["truth_topic"], truth, bag=self.source.bag
        )
        self._outputs = Outputs(json_file, report)
        self._outputs.check(self._footage.inputs, values["overwrite"])
        # The answers go to disk as they come, so that a long flight needs no more memory.
        self._answers_path = scratch / "answers.mcap"
        self._answers = BagWriter(self._answers_path)

    def receive(self, serialised: bytes) -> None:
        super().receive(serialised)
        self._answers.write_serialised(
            DETECTIONS_TOPIC, DETECTIONS, self.recording_time, serialised
        )

    def _ask_node(self, kind: Any, service: str, **fields: Any) -> Any:
        """The reply, or None once the process is stopping."""
        client = self.create_client(kind, f"{NODE_NAME}/{service}")
        while not self.stop.is_set():
            if client.wait_for_service(_REPLY_SECONDS):
                reply = client.call_async(kind.Request(**fields))
                self.spinner.spin_until_future_complete(reply, _REPLY_SECONDS)
                if reply.done():
                    return reply.result()
        return None

    def evaluate(self) -> None:
        with self._answers:
            self.wait_for_detector()
            # Presets, files and arguments all have a say in the settings, so the node is asked.
            if not (reply := self._ask_node(GetParameters, "get_parameters", names=DETECTOR_KEYS)):
                return
            values = dict(zip(DETECTOR_KEYS, map(_value_of, reply.values), strict=True))
            node = Choice(find_model(values["model"]), values)
            only = (self._renames.get(name, name) for name in split_names(values["classes"]))
            choice = ClassChoice(self._renames, tuple(only))
            ClassJoin(self._footage, node.model.info.classes, True, choice)  # fails before playing
            self.play()
            rest = Transition(id=Transition.TRANSITION_DEACTIVATE)  # or it would miss its camera
            self._ask_node(ChangeState, "change_state", transition=rest)
        if self.stop.is_set():
            return
        if not self.answered:
            raise UavDetectionError("The detector answered no frame. /diagnostics says why.")
        live = answers.read_recorded(self._footage, Bag(self._answers_path), DETECTIONS_TOPIC)
        live = dataclasses.replace(
            live,
            name=f"{node.model.name} live",
            classes=node.model.info.classes,
            latency_covers="from a frame's turn in the bag to the receipt of its detections",
        )
        logger.info("Detecting in every frame, for the offline score")
        detector = Detector(node.model.path, backend=values["backend"], **node.filters)
        offline = answers.detect(self._footage, detector, f"{node.model.name} offline", self.stop)
        if self.stop.is_set():
            return
        first, second = (
            Assessment(self._footage, each, self._protocol, choice, values["max_detections"])
            for each in (live, offline)
        )
        self._outputs.write(first, [second.figures], {"offline": second.figures})
        print(tables.as_text([first.figures, second.figures]), flush=True)


def _evaluate(stop: threading.Event) -> None:
    with TemporaryDirectory(prefix="uav_detection-") as scratch:
        Evaluator(stop, Path(scratch)).evaluate()


def main() -> int:
    return run_process(_NAME, _evaluate)


if __name__ == "__main__":
    sys.exit(main())

"""Plays a bag into the detector node, and scores its output beside that for every frame."""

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
from rcl_interfaces.srv import GetParameters, SetParametersAtomically
from rclpy.parameter import Parameter

from uav_detection.core.class_lists import parse_renames
from uav_detection.core.files import expand_home
from uav_detection.core.model_files import Model, find_model
from uav_detection.core.settings import GroundSettings, PipelineSettings, ScoringSettings
from uav_detection.datasets.flights import BagRecording
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.evaluation import tables
from uav_detection.evaluation.assessment import Assessment
from uav_detection.evaluation.class_names import ClassChoice, ClassMapping
from uav_detection.evaluation.outputs import Outputs
from uav_detection.evaluation.predicting import predict_frames
from uav_detection.evaluation.protocols import MAX_DETECTIONS, PROTOCOLS
from uav_detection.formats import read_results
from uav_detection.formats.reading import Results
from uav_detection.inference.reported_classes import ReportedClasses
from uav_detection.io.bags.message_types import DETECTIONS
from uav_detection.io.bags.writing import BagWriter
from uav_detection.io.sources.bag import BagSource
from uav_detection.io.topics import DETECTIONS_TOPIC, NODE_NAME
from uav_detection.pipeline import Pipeline
from uav_detection.ros.parameters import declare
from uav_detection.ros.playback import Playback
from uav_detection.ros.process import run_process

logger = logging.getLogger("uav_detection.ros.evaluator")

_NAME = "evaluator"
_REPLY_SECONDS = 2.0
# Ground positions change no box.
_SHARED = [name for name in PipelineSettings.table() if name not in GroundSettings.table()]


def _value_of(value: Any) -> Any:
    return Parameter.from_parameter_msg(ParameterMessage(value=value)).value


class Evaluator(Playback):
    def __init__(self, stop: threading.Event, scratch: Path) -> None:
        super().__init__(stop, _NAME)
        if not isinstance(self.source, BagSource):
            raise UavDetectionError(
                f"{self.source.path} is no bag. `uav-detect make-bag` makes one."
            )
        scoring = declare(self, ScoringSettings)
        if scoring.protocol not in PROTOCOLS:
            raise UavDetectionError(f"No such protocol. {suggest(scoring.protocol, PROTOCOLS)}")
        self._protocol = PROTOCOLS[scoring.protocol]
        self._scoring = scoring
        truth, json_file, report = (
            expand_home(text) if text else None
            for text in (scoring.truth, scoring.json, scoring.report)
        )
        self._recording = BagRecording(
            self.source.bag,
            self.source.topic,
            scoring.truth_topic,
            truth,
            first_frame=scoring.first_frame,
        )
        self._outputs = Outputs(json_file, report)
        self._outputs.check(self._recording.inputs, scoring.overwrite)
        # The detections go to disk as they come, so that a long flight needs no more memory.
        self._published_path = scratch / "published.mcap"
        self._published = BagWriter(self._published_path)

    def receive(self, serialised: bytes) -> None:
        super().receive(serialised)
        self._published.write_serialised(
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

    def _agree_on_classes(
        self, settings: PipelineSettings, model: Model
    ) -> tuple[ClassChoice, tuple[str, ...]]:
        """Changes `settings` and the node alike. Returns what to score, and the node's classes."""
        own = model.info.classes
        renames = parse_renames(
            self._scoring.rename or settings.rename, self._recording.classes + own
        )
        settings.classes = self._scoring.classes or settings.classes
        settings.rename, choice = ClassChoice(renames).handed_to(own)
        reported = ReportedClasses(own, settings.rename, settings.classes)
        if settings.classes:
            choice = dataclasses.replace(choice, only=reported.wanted_names)
        ClassMapping(self._recording, reported.names, True, choice)  # fails before playing
        changes = [
            Parameter(name, value=getattr(settings, name)).to_parameter_msg()
            for name in ("rename", "classes")
            if getattr(self._scoring, name)
        ]
        if changes:
            service = SetParametersAtomically, "set_parameters_atomically"
            reply = self._ask_node(*service, parameters=changes)
            if reply and not reply.result.successful:
                raise UavDetectionError(reply.result.reason)
        return choice, reported.names

    def evaluate(self) -> None:
        with self._published:
            self.wait_for_detector()
            # Presets, files and arguments can all change the settings, so the node is asked.
            if not (reply := self._ask_node(GetParameters, "get_parameters", names=_SHARED)):
                return
            settings = PipelineSettings(
                **dict(zip(_SHARED, map(_value_of, reply.values), strict=True))
            )
            model = find_model(settings.model)
            choice, classes = self._agree_on_classes(settings, model)
            self.play()
            rest = Transition(id=Transition.TRANSITION_DEACTIVATE)  # or it would miss its camera
            self._ask_node(ChangeState, "change_state", transition=rest)
        if self.stop.is_set():
            return
        if not self.answered:
            raise UavDetectionError("The detector answered no frame. /diagnostics says why.")
        live = read_results(Results(self._published_path, self._recording, topic=DETECTIONS_TOPIC))
        live = dataclasses.replace(
            live,
            name=f"{model.name} live",
            classes=classes,
            latency_covers="from a frame's turn in the bag to the receipt of its detections",
        )
        logger.info("Detecting in every frame, for the offline score")
        offline = predict_frames(
            self._recording, Pipeline(settings), f"{model.name} offline", stop=self.stop
        )
        if self.stop.is_set():
            return
        limit = settings.max_detections
        if limit == type(settings).max_detections:  # the node's default is not the protocol's
            limit = MAX_DETECTIONS
        first, second = (
            Assessment(self._recording, each, self._protocol, choice, limit)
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

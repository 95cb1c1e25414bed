"""The node's health on `/diagnostics`, and in its log whenever something is wrong."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from uav_detection.core.settings import NodeSettings
from uav_detection.ros.frame_worker import FrameWorker
from uav_detection.ros.inputs import FrameInput
from uav_detection.ros.model_keeper import ModelKeeper
from uav_detection.ros.tally import OUTCOMES, Summary

if TYPE_CHECKING:
    from uav_detection.ros.targets import TargetPublisher

logger = logging.getLogger(__name__)

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_TOLERATED_LOSS = 0.1
_REPEAT_SECONDS = 10  # between log lines about one kind of problem


class Problem(NamedTuple):
    kind: str
    level: bytes
    message: str


class Diagnostics:
    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        camera: FrameInput,
        worker: FrameWorker,
        models: ModelKeeper,
    ) -> None:
        self._settings, self._camera, self._worker = settings, camera, worker
        self._models, self._clock = models, node.get_clock()
        self._name = node.get_fully_qualified_name().lstrip("/")
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged: dict[str, float] = {}

    def _input_problems(self, summary: Summary) -> list[Problem]:
        recent, problems = summary.recent, []
        if not self._worker.active:
            return []
        if self._camera.silent_seconds > self._settings.input_timeout:
            problems.append(Problem("silence", ERROR, self._camera.explain_silence()))
        if recent["broken"]:
            text = f"Skipping broken frames. {summary.causes['broken']}"
            problems.append(Problem("broken", WARN if recent["answered"] else ERROR, text))
        sent = recent["lost"] + recent["received"]
        if recent["lost"] > max(1, _TOLERATED_LOSS * sent):
            text = f"{recent['lost']} of {sent} frames were lost on the way."
            problems.append(Problem("loss", WARN, f"{text} {self._camera.loss_advice}"))
        return problems

    def _inference_problems(self, summary: Summary) -> list[Problem]:
        models, problems = self._models, []
        if summary.recent["failed"]:
            text = f"Inference failed, so the runtime is restarted. {summary.causes['failed']}"
            problems.append(Problem("failure", WARN if models.detector else ERROR, text))
        if (detector := models.detector) and detector.runtime.fallback:
            problems.append(Problem("", WARN, detector.runtime.fallback))
        if summary.recent["truncated"]:  # the detector has logged it
            problems.append(Problem("", WARN, summary.causes["truncated"]))
        if models.loading and not models.loading.runtime.done():
            seconds = time.monotonic() - models.loading.started
            text = f"Loading {models.loading.source[0].name}, for {seconds:.0f} s so far."
            problems.append(Problem("loading" if seconds > _REPEAT_SECONDS else "", WARN, text))
        if error := self._worker.preview.worker.error:  # detection goes on without it
            problems.append(Problem("preview", WARN, f"The preview has stopped: {error}"))
        if models.problem:  # logged when it happened
            problems.append(Problem("", WARN if models.detector else ERROR, models.problem))
        return problems

    def _status(
        self, part: str, problems: list[Problem], values: dict[str, Any]
    ) -> DiagnosticStatus:
        for kind, _, message in problems:
            if kind and time.monotonic() - self._logged.get(kind, float("-inf")) > _REPEAT_SECONDS:
                self._logged[kind] = time.monotonic()
                logger.warning("%s", message)
        return DiagnosticStatus(
            name=f"{self._name}: {part}",
            hardware_id=self._camera.topic,
            level=max((problem.level for problem in problems), default=OK),
            message=" ".join(problem.message for problem in problems)
            or ("OK" if self._worker.active else "Not active"),
            values=[
                KeyValue(key=key, value=f"{value:.1f}" if isinstance(value, float) else str(value))
                for key, value in values.items()
            ],
        )

    def _ground_status(self, targets: TargetPublisher) -> DiagnosticStatus:
        topics = {f"{role}_topic": topic for role, topic in targets.telemetry.topics.items()}
        texts = list(targets.warnings)
        if targets.problem:
            listening = f"Listening on {', '.join(topics.values())}."
            texts = [targets.problem, *texts, *targets.telemetry.obstacles(), listening]
        problems = [Problem("ground", WARN, " ".join(texts))] if texts else []
        return self._status("ground", problems, topics)

    def publish(self, fatal: str | None = None) -> None:
        summary = self._worker.tally.report()
        times = dict(summary.medians)
        frames = {
            "topic": self._camera.topic,
            "type": self._camera.type,
            "input_rate_hz": summary.recent["received"] / summary.recent_seconds,
            "frame_age_ms": times.pop("frame_age_ms", "unknown"),
            **{outcome: summary.totals[outcome] for outcome in OUTCOMES},
        }
        running, detector = self._models.running, self._models.detector
        inference = {
            "model": running.model.name if running else "none",
            "runtime": detector.runtime.description if detector else "none",
            "output_rate_hz": summary.recent["answered"] / summary.recent_seconds,
            **times,
        }
        problems = [Problem("", ERROR, fatal)] if fatal else self._inference_problems(summary)
        message = DiagnosticArray(
            status=[
                self._status("input", self._input_problems(summary), frames),
                self._status("inference", problems, inference),
            ]
        )
        if targets := self._worker.targets:
            message.status.append(self._ground_status(targets))
        if target_map := self._worker.map:
            problems = [Problem(k, WARN, text) for k, text in target_map.problems.items() if text]
            message.status.append(self._status("map", problems, target_map.figures))
        message.header.stamp = self._clock.now().to_msg()
        self._publisher.publish(message)

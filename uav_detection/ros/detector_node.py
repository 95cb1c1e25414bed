"""The detector node: `camera/image_raw` in, `detections` out."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from uav_detection.core.settings import NodeSettings
from uav_detection.errors import UavDetectionError
from uav_detection.io.topics import NODE_NAME
from uav_detection.ros.camera import Camera
from uav_detection.ros.diagnostics import Diagnostics
from uav_detection.ros.frame_worker import FrameWorker
from uav_detection.ros.inputs import FrameInput
from uav_detection.ros.model_keeper import ModelKeeper
from uav_detection.ros.model_topics import ModelTopics
from uav_detection.ros.parameters import Parameters
from uav_detection.ros.process import log_through, run_process
from uav_detection.ros.stream_camera import StreamCamera

logger = logging.getLogger("uav_detection.ros.detector_node")  # as a script, `__name__` is another

_UPKEEP_SECONDS, _DIAGNOSTICS_SECONDS = 0.1, 1.0
SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class DetectorNode(LifecycleNode):
    """Configuring loads the model, and activating subscribes. Setting `stop` ends the process."""

    def __init__(self, stop: threading.Event) -> None:
        super().__init__(NODE_NAME)
        log_through(self)
        self._stop = stop
        self._declared = Parameters(self)
        settings = self._declared.settings
        self._models = ModelKeeper(settings)
        self._declared.on_change(self._change)
        self._model_topics = ModelTopics(self, self._models)
        self.worker = FrameWorker(self, settings, self._models)
        self.camera: FrameInput = (
            StreamCamera(self, url, settings.video_frame_id, self.worker)
            if (url := self._declared.video_url)
            else Camera(self, settings.reliability, self.worker)
        )
        self.diagnostics = Diagnostics(self, settings, self.camera, self.worker, self._models)
        self._starting = settings.autostart
        self._configured = False
        self._refuse_invalid_transitions()
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        self.create_timer(_UPKEEP_SECONDS, self._keep_up, clock=steady)
        self.create_timer(_DIAGNOSTICS_SECONDS, self.diagnostics.publish, clock=steady)
        self._keep_up()

    def _change(self, settings: NodeSettings, changes: Collection[str]) -> None:
        if settings.track:
            self.worker.prepare_tracking()
        self._models.change(settings, changes)

    def _refuse_invalid_transitions(self) -> None:
        """rclpy lets a request such as `configure` while active raise, which would end the node."""
        service = next(each for each in self.services if each.srv_type is ChangeState)
        change_state = service.callback

        def change_state_or_refuse(request: Any, response: Any) -> Any:
            with suppress(RuntimeError):
                return change_state(request, response)
            return response

        service.callback = change_state_or_refuse

    def _keep_up(self) -> None:
        self.worker.check()
        self.worker.keep_up()
        if self._starting or self._configured:
            self._models.poll()
            self._declared.restore(self._models.wanted.settings)
            self._model_topics.update()
        if self._starting and self._models.detector:
            self.trigger_configure()
            self.trigger_activate()
        if self.worker.active:
            self.camera.keep_up()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._starting = False
        try:
            while not self._models.detector:
                if self._stop.is_set():
                    return FAILURE
                time.sleep(_UPKEEP_SECONDS)
                self._models.poll()
        except UavDetectionError as error:  # rclpy would swallow it
            self._models.problem = str(error)
            logger.error("%s", error)
            return FAILURE
        self._configured = True
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.worker.active = True
        self.camera.open()
        return SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.camera.close()
        self.worker.pause()
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._configured = False
        self._models.release()
        return SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop.set()
        return self.on_deactivate(state)


def _spin(stop: threading.Event) -> None:
    node, executor = DetectorNode(stop), SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stop.is_set():
            executor.spin_once()
    except Exception as error:
        node.diagnostics.publish(fatal=f"The node is stopping. {error}")
        raise
    finally:
        node.camera.close()
        node.worker.stop()


def main() -> int:
    status = run_process(NODE_NAME, _spin)
    if threading.active_count() > 1:
        os._exit(status)  # a build or a hung runtime cannot be interrupted, and Python would abort
    return status


if __name__ == "__main__":
    sys.exit(main())

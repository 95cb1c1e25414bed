"""What each of the package's ROS executables does around its node."""

from __future__ import annotations

import logging
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions

from uav_detection.core.files import cache_folder, check_writable
from uav_detection.core.stopping import stop_on_signals
from uav_detection.errors import UavDetectionError
from uav_detection.io.streams.addresses import without_password


class RosLogHandler(logging.Handler):
    """Sends the package's log lines to the ROS log of a node, and so to `/rosout`."""

    def __init__(self, node: rclpy.node.Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows one severity for each line of code.
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def log_through(node: rclpy.node.Node) -> None:
    package_logger = logging.getLogger("uav_detection")
    package_logger.setLevel(logging.INFO)
    package_logger.addHandler(RosLogHandler(node))
    package_logger.propagate = False


def start_rclpy(args: list[str] | None = None) -> None:
    """ROS does not start without a folder for its logs, which a read-only home denies it."""
    if not {"ROS_LOG_DIR", "ROS_HOME"} & set(os.environ):
        try:
            check_writable(Path.home() / ".ros" / "log")
        except (UavDetectionError, RuntimeError):
            os.environ["ROS_LOG_DIR"] = str(cache_folder("ros_log"))
    # rclpy's own handlers shut the context down under a running callback, which then raises.
    rclpy.init(args=args, signal_handler_options=SignalHandlerOptions.NO)


def run_process(name: str, work: Callable[[threading.Event], None]) -> int:
    """Run `work` until it returns or a signal sets its event. Returns the exit status."""
    stop = stop_on_signals()
    try:
        start_rclpy()
    except RuntimeError as error:  # a bad argument or parameter file, which it names
        print(without_password(str(error)), file=sys.stderr)
        return 1
    try:
        work(stop)
    except (UavDetectionError, OSError) as error:
        rclpy.logging.get_logger(name).fatal(str(error))
        return 1
    finally:
        rclpy.shutdown()
    return 0

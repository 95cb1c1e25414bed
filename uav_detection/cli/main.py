"""The `uav-detect` command."""

from __future__ import annotations

import importlib
import sys
from collections import UserDict
from typing import Any

import click

from uav_detection.cli.reporting import reporting

_MODULES = {
    "predict": "predict",
    "eval": "evaluate",
    "make-bag": "make_bag",
    "delay": "delay",
    "receive": "receive",
    "train": "train",
    "ablate": "ablate",
    "join": "join",
    "describe": "describe",
    "manifest": "manifest",
    "export": "export",
    "pack": "pack",
    "bench": "bench",
    "doctor": "doctor",
}


class _Commands(UserDict[str, Any]):
    """Imports a subcommand when it is asked for, so that it does not wait for all the others."""

    def __getitem__(self, name: str) -> Any:
        module = self.data[name]
        return getattr(importlib.import_module(f"uav_detection.cli.{module}"), module)


class ReportingGroup(click.Group):
    def invoke(self, context: click.Context) -> Any:
        # OpenVINO imports its converter if it can, which is slow, and no command converts.
        sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
        with reporting():
            return super().invoke(context)


main = ReportingGroup(
    "uav-detect",
    _Commands(_MODULES),
    help="Find small objects in drone images and video.",
    context_settings={"help_option_names": ["-h", "--help"]},
)

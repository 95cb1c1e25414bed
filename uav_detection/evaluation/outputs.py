"""Where an assessment goes: a JSON file, which can be read again, and a report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uav_detection.core.files import (
    atomic_path,
    check_is_folder,
    check_outputs,
    parse_json,
    read_text,
)
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.assessment import FORMAT_VERSION, Assessment, Figures
from uav_detection.evaluation.report.page import render


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, "utf-8", "backslashreplace")  # a file's name may be any bytes


@dataclass(frozen=True)
class Outputs:
    json_file: Path | None
    report: Path | None  # a folder, or an .html file

    @property
    def report_file(self) -> Path | None:
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            return self.report / "report.html"
        return self.report

    def check(self, inputs: Sequence[Path], overwrite: bool) -> None:
        if self.report and self.report_file != self.report:
            check_is_folder(self.report, "A report is an .html file, or a folder for one.")
        check_outputs(filter(None, (self.json_file, self.report_file)), inputs, overwrite)

    def write(
        self, assessment: Assessment, others: Sequence[Figures], extra: Figures | None = None
    ) -> None:
        if self.json_file:
            _write(self.json_file, json.dumps({**assessment.figures, **(extra or {})}) + "\n")
        if self.report_file:
            _write(self.report_file, render(assessment, others))


def read_figures(path: Path) -> Figures:
    """What an earlier run wrote as JSON."""
    figures = parse_json(read_text(path, 64), path)
    if not isinstance(figures, dict) or "protocol" not in figures:
        raise UavDetectionError(f"{path} was not written by `uav-detect eval --json`.")
    if figures.get("format_version") != FORMAT_VERSION:
        raise UavDetectionError(
            f"{path} has format {figures.get('format_version')}, and this release reads format "
            f"{FORMAT_VERSION}. Upgrade uav_detection."
        )
    return figures

"""`uav-detect eval`."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import click

from uav_detection.cli import options
from uav_detection.core.class_lists import split_names
from uav_detection.core.model_files import find_model
from uav_detection.core.settings import DetectorSettings, ScoringSettings
from uav_detection.datasets.finding import read_split
from uav_detection.datasets.flights import BagRecording, Flight
from uav_detection.datasets.recordings import DatasetRecording, Recording
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation import tables
from uav_detection.evaluation.assessment import Assessment, Figures
from uav_detection.evaluation.class_names import ClassChoice, ClassMapping
from uav_detection.evaluation.outputs import Outputs, read_figures
from uav_detection.evaluation.predicting import predict_frames
from uav_detection.evaluation.protocols import MAX_DETECTIONS, PROTOCOLS, SCORE_FLOOR
from uav_detection.evaluation.report.page import figure_sections
from uav_detection.formats import read_results
from uav_detection.formats.reading import Results
from uav_detection.io.bags.message_types import DETECTIONS
from uav_detection.io.bags.reading import Bag, is_bag
from uav_detection.io.sources import open_source, source_kind
from uav_detection.io.topics import DETECTIONS_TOPIC
from uav_detection.pipeline import Pipeline
from uav_detection.simulation.conditions import CONDITIONS

logger = logging.getLogger(__name__)

_EXISTING = click.Path(exists=True, path_type=Path)
_NEW = click.Path(path_type=Path)
_SCORING = ScoringSettings.table()


def _earlier_run(path: Path) -> Figures:
    figures = read_figures(path)
    try:
        figure_sections([figures])  # now, so that a bad file costs no run
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise UavDetectionError(f"{path} is damaged: {error!r}") from error
    return figures


def _open_recording(
    path: Path,
    split: str | None,
    topic: str | None,
    truth_topic: str | None,
    truth: Path | None,
    frames_from: str | None,
    first_frame: int,
) -> Recording:
    kind = source_kind(path)
    if not kind or not kind.is_sequence:
        unused = "topic truth_topic truth track"
        options.refuse_given(unused, f"is for a recording, and {path} is none")
        return DatasetRecording(path, read_split(path, split))
    options.refuse_given("split", "is for a data set")
    if not is_bag(path):  # only a bag can hold truth of its own
        options.refuse_given("truth_topic", f"needs a bag, and {path} is none")
        return Flight.of(open_source(path, topic), truth, first_frame)
    recording = BagRecording(Bag(path), topic, truth_topic, truth, frames_from, first_frame)
    for name in () if frames_from else recording.bag.topics_of(DETECTIONS):
        if not name.startswith(recording.truth_topic or " "):
            logger.info("To score %s, give it as --results-topic, or as --truth-topic.", name)
    return recording


@click.command("eval")
@click.argument("path", metavar="DATASET|BAG", type=_EXISTING)
@options.split
@options.topic
@options.option_for(_SCORING["truth_topic"])
@options.option_for(_SCORING["truth"], type=_EXISTING)
@options.option_for(_SCORING["first_frame"])
@options.options_for(DetectorSettings, but="conf class_conf classes rename max_detections")
@options.option_for(DetectorSettings.table()["max_detections"], default=MAX_DETECTIONS)
@options.option_for(
    DetectorSettings.table()["conf"], show_default=f"{SCORE_FLOOR}, or with no truth the model's"
)
@options.track
@click.option("--condition", type=click.Choice(list(CONDITIONS)), help="Simulate it in each frame.")
@click.option("--results", type=_EXISTING, help="Score this file, folder or bag, and run no model.")
@click.option("--results-topic", help="Score the detections that a bag recorded on this topic.")
@click.option("--results-classes", help="The names of a results file's class numbers, in order.")
@options.option_for(_SCORING["protocol"], type=click.Choice(list(PROTOCOLS)))
@click.option("--classes", "only", help="Score only these classes, separated by commas.")
@options.rename
@click.option(
    "--min-recall",
    type=click.FloatRange(0, 1, min_open=True),
    help="Also give the thresholds that find this share of each class, and their false alarms.",
)
@options.option_for(_SCORING["json"], "--json", "json_file", type=_NEW)
@options.option_for(_SCORING["report"], type=_NEW)
@click.option("--compare", type=_EXISTING, multiple=True, help="Another run's --json file.")
@options.overwrite
def evaluate(
    path: Path,
    split: str | None,
    topic: str | None,
    truth_topic: str | None,
    truth: Path | None,
    first_frame: int,
    condition: str | None,
    results: Path | None,
    results_topic: str | None,
    results_classes: str | None,
    protocol: str,
    only: str | None,
    rename: list[str] | None,
    min_recall: float | None,
    json_file: Path | None,
    report: Path | None,
    compare: tuple[Path, ...],
    overwrite: bool,
    **values: Any,
) -> None:
    """Score a model, or any detector's results, on a data set, a bag or a video."""
    results = results or (path if results_topic else None)
    if results:
        unused = "model backend conf tiles track condition"
        options.refuse_given(unused, "is for running a model, which results replace")
        if not is_bag(results):
            options.refuse_given("results_topic", f"needs a bag, and {results} is none")
    else:
        options.refuse_given("results_classes", "needs --results")
    if truth:
        options.refuse_given("truth_topic", "and --truth exclude each other")
    else:
        options.refuse_given("first_frame", "needs --truth")
    settings = options.pipeline_settings(values)
    others = [_earlier_run(each) for each in compare]
    frames_from = (results_topic or DETECTIONS_TOPIC) if results else None
    recording = _open_recording(path, split, topic, truth_topic, truth, frames_from, first_frame)
    if not recording.truth:
        options.refuse_given("min_recall", f"needs truth, and {path} has none")
    outputs = Outputs(json_file, report)
    outputs.check([*recording.inputs, *compare, *filter(None, [results, truth])], overwrite)
    if results:
        classes = split_names(results_classes, recording.classes)
        found = read_results(Results(results, recording, classes, results_topic))
        theirs = {name for each in found.found.values() for name in each.classes}
        choice = ClassChoice.parse(rename, only, [*recording.classes, *classes, *theirs])
    else:
        model = find_model(settings.model)
        choice = ClassChoice.parse(rename, only, recording.classes + model.info.classes)
        ClassMapping(recording, model.info.classes, True, choice)  # fails before the long part
        settings.rename, choice = choice.handed_to(model.info.classes)
        if recording.truth and not options.is_given("conf"):
            settings.conf = SCORE_FLOOR
        found = predict_frames(recording, Pipeline(settings), model.name, condition)
    limit = settings.max_detections
    assessment = Assessment(recording, found, PROTOCOLS[protocol], choice, limit, min_recall)
    outputs.write(assessment, others)
    click.echo(tables.as_text([assessment.figures, *others]))
    if outputs.report_file:
        logger.info("The report is %s", outputs.report_file)
    if found.unreadable:
        raise UavDetectionError(found.notes[0])

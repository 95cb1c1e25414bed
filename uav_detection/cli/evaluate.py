"""`uav-detect eval`."""

from __future__ import annotations

import logging
from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.core.model_files import find_model
from uav_detection.datasets.finding import read_split
from uav_detection.detector import Detector, split_names
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation import answers, tables
from uav_detection.evaluation.assessment import Assessment, Figures, read_figures
from uav_detection.evaluation.class_names import ClassChoice, ClassJoin, parse_renames
from uav_detection.evaluation.footage import DatasetFootage, Footage
from uav_detection.evaluation.outputs import Outputs
from uav_detection.evaluation.protocols import PROTOCOLS, SCORE_FLOOR
from uav_detection.evaluation.recordings import Recording
from uav_detection.evaluation.report.page import figure_sections
from uav_detection.evaluation.results_files import read_results
from uav_detection.io.bags.message_types import DETECTIONS
from uav_detection.io.bags.reading import Bag, is_bag
from uav_detection.io.topics import DETECTIONS_TOPIC
from uav_detection.io.video import VIDEO_SUFFIXES
from uav_detection.simulation.conditions import CONDITIONS

logger = logging.getLogger(__name__)

_EXISTING = click.Path(exists=True, path_type=Path)


def _earlier_run(path: Path) -> Figures:
    figures = read_figures(path)
    try:
        figure_sections([figures])  # now, so that a bad file costs no run
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise UavDetectionError(f"{path} is damaged: {error!r}") from error
    return figures


def _stored_answers(
    footage: Footage, path: Path, topic: str | None, classes: tuple[str, ...]
) -> answers.Answers:
    if is_bag(path):
        own = footage.bag if isinstance(footage, Recording) and path == footage.path else None
        return answers.read_recorded(footage, own or Bag(path), topic)
    options.refuse_given("results_topic", f"needs a bag, and {path} is none")
    return read_results(path, footage, classes)


def _point_out_topics(footage: Footage) -> None:
    if isinstance(footage, Recording) and footage.bag:
        for topic in footage.bag.topics_of(DETECTIONS):
            if not topic.startswith(footage.truth_topic or " "):
                logger.info("To score %s, give it as --results-topic, or as --truth-topic.", topic)


@click.command("eval")
@click.argument("path", metavar="DATASET|BAG", type=_EXISTING)
@options.split
@options.topic
@click.option("--truth-topic", help="A bag's Detection2DArray of truth.  [default: by its name]")
@click.option("--truth", type=_EXISTING, help="A folder of labels for a bag's or video's frames.")
@options.model
@options.backend
@click.option(
    "--conf", type=float, help="The lowest score.  [default: 0.001; no truth: the model's]"
)
@options.max_detections
@options.tiles
@click.option("--condition", type=click.Choice(list(CONDITIONS)), help="Simulate it in each frame.")
@click.option("--results", type=_EXISTING, help="Score this file, folder or bag, and run no model.")
@click.option("--results-topic", help="Score the detections that a bag recorded on this topic.")
@click.option("--results-classes", help="The names of a COCO or YOLO results file's numbers.")
@click.option("--protocol", type=click.Choice(list(PROTOCOLS)), default="coco", show_default=True)
@click.option("--classes", help="Score only these classes, separated by commas.")
@click.option("--rename", multiple=True, metavar="OLD=NEW", help="A class's name, on either side.")
@click.option("--json", "json_file", type=click.Path(path_type=Path), help="Write every figure.")
@click.option("--report", type=click.Path(path_type=Path), help="A folder, or an .html file.")
@click.option("--compare", type=_EXISTING, multiple=True, help="Another run's --json file.")
@options.overwrite
def evaluate(
    path: Path,
    split: str | None,
    topic: str | None,
    truth_topic: str | None,
    truth: Path | None,
    model: str,
    backend: str,
    conf: float | None,
    max_detections: int,
    tiles: int,
    condition: str | None,
    results: Path | None,
    results_topic: str | None,
    results_classes: str | None,
    protocol: str,
    classes: str | None,
    rename: tuple[str, ...],
    json_file: Path | None,
    report: Path | None,
    compare: tuple[Path, ...],
    overwrite: bool,
) -> None:
    """Score a model, or any detector's results, on a data set, a bag or a video."""
    results = results or (path if results_topic else None)
    if results:
        options.refuse_given(
            "model backend conf tiles condition", "is for running a model, which results replace"
        )
    else:
        options.refuse_given("results_classes", "needs --results")
    if truth:
        options.refuse_given("truth_topic", "and --truth exclude each other")
    choice = ClassChoice(parse_renames(rename), split_names(classes))
    others = [_earlier_run(each) for each in compare]
    footage: Footage
    if is_bag(path) or path.suffix.lower() in VIDEO_SUFFIXES:
        options.refuse_given("split", "is for a data set")
        frames_from = (results_topic or DETECTIONS_TOPIC) if results else None
        footage = Recording(path, topic, truth_topic, truth, frames_from)
    else:
        options.refuse_given("topic truth_topic truth", f"is for a recording, and {path} is none")
        footage = DatasetFootage(path, read_split(path, split))
    footage.condition = condition
    outputs = Outputs(json_file, report)
    outputs.check([*footage.inputs, *compare, *filter(None, [results, truth])], overwrite)
    if results:
        found = _stored_answers(footage, results, results_topic, split_names(results_classes))
    else:
        _point_out_topics(footage)
        stored = find_model(model)
        ClassJoin(footage, stored.info.classes, True, choice)  # fails before the long part
        conf = SCORE_FLOOR if conf is None and footage.truth else conf
        detector = Detector(
            model, backend=backend, conf=conf, max_detections=max_detections, tiles=tiles
        )
        found = answers.detect(footage, detector, stored.name)
    assessment = Assessment(footage, found, PROTOCOLS[protocol], choice, max_detections)
    outputs.write(assessment, others)
    click.echo(tables.as_text([assessment.figures, *others]))
    if outputs.report_file:
        logger.info("The report is %s", outputs.report_file)
    if found.unreadable:
        raise UavDetectionError(found.notes[0])

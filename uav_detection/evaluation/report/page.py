"""The report: one HTML file with no scripts, which loads nothing from elsewhere."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, tostring

from uav_detection.core.files import read_text, shipped_folder
from uav_detection.evaluation import tables
from uav_detection.evaluation.assessment import Assessment, Figures
from uav_detection.evaluation.mistakes import SIDE_EDGES
from uav_detection.evaluation.precision import CURVE_RECALLS
from uav_detection.evaluation.report.charts import Axis, Line, chart, round_ticks
from uav_detection.evaluation.report.markup import element, table
from uav_detection.evaluation.report.worst_frames import worst_frames

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _precision_chart(runs: Sequence[Figures], name: str | None = None) -> Element:
    lines = [
        Line(label, CURVE_RECALLS.tolist(), own["precision_curve"], colour)
        for colour, (label, run) in enumerate(zip(tables.run_names(runs), runs, strict=True))
        if (own := run if name is None else run["classes"].get(name))
    ]
    iou = 0.7 if runs[0]["protocol"] == "uavdt" else 0.5
    title = name or f"Precision against recall at IoU {iou}, all classes"
    return chart(title, lines, Axis("Recall"), Axis("Precision"), small=name is not None)


def _size_chart(runs: Sequence[Figures]) -> Element:
    lines = []
    for colour, (label, run) in enumerate(zip(tables.run_names(runs), runs, strict=True)):
        bins = run["recall_by_size"]
        places = [SIDE_EDGES.index(each["from_pixels"]) + 0.5 for each in bins]
        lines += [
            Line(
                f"{label} at {run['threshold']['conf']:.2f}",
                places,
                [each["recall"] for each in bins],
                colour,
            ),
            Line(
                "at any score", places, [each["recall_at_any_score"] for each in bins], colour, True
            ),
        ]
    ticks: dict[float, str] = dict(enumerate([*map(str, SIDE_EDGES), "∞"]))
    sides = Axis("Square root of the box's area, in pixels", ticks)
    return chart("Recall against object size", lines, sides, Axis("Recall"))


def _threshold_chart(label: str, run: Figures) -> Element:
    conf, curves = run["threshold"]["conf"], run["threshold"]["curves"]
    names = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    lines = [Line(names[key], curves["conf"], curves[key], n) for n, key in enumerate(names)]
    lines.append(Line(f"conf:={conf:.2f}", [conf, conf], [0, 1], 3, dashed=True))
    return chart(label, lines, Axis("Threshold"), Axis("Share"))


def _confusion(label: str, run: Figures) -> Element:
    names, counts = run["confusion"]["classes"], run["confusion"]["counts"]
    rows = [
        [name, *(f"{count:,}" if count else "" for count in row)]
        for name, row in zip([*names, "no object"], counts, strict=True)
    ]
    matrix = table([["Truth \\ reported", *names, "missed"], *rows])
    for number, (cells, row) in enumerate(zip(matrix[0][1:], counts, strict=True)):
        for column, (cell, count) in enumerate(zip(cells[1:], row, strict=True)):
            colour = "0,158,115" if column == number else "213,94,0"
            cell.set("style", f"background:rgba({colour},{0.7 * count / max(1, sum(row)):.2f})")
    caption = element("figcaption", f"{label} at {run['threshold']['conf']:.2f}")
    return element("figure", caption, matrix, class_="confusion")


def _latency_chart(runs: Sequence[Figures]) -> Element:
    lines = [
        Line(label, range(101), run["latency_ms"]["percentiles"], colour)
        for colour, (label, run) in enumerate(zip(tables.run_names(runs), runs, strict=True))
        if run["latency_ms"]
    ]
    ticks = round_ticks(min(line.y[0] for line in lines), max(line.y[-1] for line in lines))
    axes = Axis("Percentile of the frames", round_ticks(0, 100)), Axis("Milliseconds", ticks)
    return chart("Time for a frame", lines, *axes)


def _row(*figures: Element, kind: str = "wide") -> Element:
    return element("div", *figures, class_=kind)


def _scored_sections(runs: Sequence[Figures]) -> Iterator[Element]:
    named = list(zip(tables.run_names(runs), runs, strict=True))
    yield _row(_precision_chart(runs), _size_chart(runs))
    yield element("h2", "AP by class")
    yield table(tables.breakdown(runs, "classes"))
    classes = dict.fromkeys(name for run in runs for name in run["classes"])
    yield _row(*(_precision_chart(runs, name) for name in classes), kind="narrow")
    yield element("h2", "AP by size")
    yield table(tables.breakdown(runs, "sizes"))
    yield element("h2", "The threshold to fly with")
    yield element(
        "p",
        "It has the best F1 over all objects, at IoU 0.5. Go lower if a miss costs you more than "
        "a false alarm. The mistakes below are counted at this threshold.",
    )
    yield _row(*(_threshold_chart(*each) for each in named))
    yield from map(table, tables.search(runs))
    yield element("h2", "Mistakes")
    yield table(tables.misses(runs))
    yield element("p", "A second box on an object that was found counts under “no object”.")
    yield from (_confusion(*each) for each in named)


def figure_sections(runs: Sequence[Figures]) -> list[Element]:
    """All that can be shown from the runs' JSON alone."""
    sections = [table(tables.overview(runs))]
    sections.append(element("ul", *(element("li", line) for line in tables.method(runs))))
    if scored := tables.scored(runs):
        sections += _scored_sections(scored)
    else:
        sections.append(table(tables.counts(runs)))
    if any(run["latency_ms"] for run in runs):
        sections += [element("h2", "Latency"), _row(_latency_chart(runs))]
    return sections


def render(assessment: Assessment, others: Sequence[Figures] = ()) -> str:
    runs = [assessment.figures, *others]
    title = f"{' and '.join(tables.run_names(runs))} on {runs[0]['data']}"
    body = [element("h1", title), *figure_sections(runs)]
    if assessment.mistakes and (frames := worst_frames(assessment, assessment.mistakes)):
        keys = {"hit": "found", "missed": "missed", "false": "false alarm"}
        legend = (element("span", element("b", class_=kind), text) for kind, text in keys.items())
        body += [
            element("h2", f"The worst frames of {tables.run_names(runs)[0]}"),
            element("p", *legend, "Point at a box for its class and score.", class_="legend"),
            *frames,
        ]
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", title),
        element("style", read_text(shipped_folder("config") / "report.css", 1)),
    )
    page = element("html", head, element("body", *body), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"

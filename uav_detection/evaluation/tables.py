"""The figures of one run or several as rows of text, which the terminal and the report share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from uav_detection.core.class_lists import class_conf_text
from uav_detection.evaluation.assessment import Figures

Rows = list[list[str]]  # the first is the heading

_SIZE_NAMES = {
    "tiny": "under 16 px",
    "small": "up to 32 px",
    "medium": "32 to 96 px",
    "large": "over 96 px",
}
_MISS_NAMES = {
    "no_answer": "In a frame with no answer",
    "low_score": "Found, but below the threshold",
    "wrong_class": "Taken for another class",
    "loose_box": "Only a poorly fitting box",
    "not_seen": "No box of its class",
}


def _score(figures: Figures, key: str) -> str:
    interval = figures["intervals"].get(key)
    return f"{figures[key]:.3f}" + (" ({:.3f} to {:.3f})".format(*interval) if interval else "")


def _threshold(run: Figures) -> str:
    return "{conf:.2f} (precision {precision:.2f}, recall {recall:.2f})".format(**run["threshold"])


_OVERVIEW: dict[str, tuple[str, Callable[[Any], str]]] = {
    "AP": ("ap", lambda run: _score(run, "ap")),
    "AP50": ("ap50", lambda run: _score(run, "ap50")),
    "AP75": ("ap75", lambda run: _score(run, "ap75")),
    "Recall": ("recall", lambda run: _score(run, "recall")),
    "Threshold to fly with": ("threshold", _threshold),
    "Frames answered": (
        "coverage",
        lambda run: "{answered_frames} of {frames} ({coverage:.0%})".format(**run),
    ),
    "AP of those alone": (
        "ap_of_answered_frames",
        lambda run: f"{run['ap_of_answered_frames']:.3f}",
    ),
    "Objects": ("objects", lambda run: f"{run['objects']:,}"),
    "Detections a frame": ("detections", lambda run: f"{run['detections']['per_frame']:.1f}"),
    "Latency: median, p99": (
        "latency_ms",
        lambda run: "{median:.1f} ms, {p99:.1f} ms".format(**run["latency_ms"]),
    ),
}


def run_names(runs: Sequence[Figures]) -> list[str]:
    names = [str(run["detector"]) for run in runs]
    for place, run in enumerate(runs):
        if run["condition"]:
            names[place] += f", simulated {run['condition']}"
    return (
        names
        if len(set(names)) == len(names)
        else [f"{n}: {name}" for n, name in enumerate(names, 1)]
    )


def overview(runs: Sequence[Figures]) -> Rows:
    rows = [
        [label, *("" if run.get(key) is None else text(run) for run in runs)]
        for label, (key, text) in _OVERVIEW.items()
    ]
    return [["", *run_names(runs)], *(row for row in rows if any(row[1:]))]


def breakdown(runs: Sequence[Figures], part: str) -> Rows:
    """By "classes" or "sizes": all scores of one run, or the AP of each of several."""
    names = _SIZE_NAMES if part == "sizes" else {}
    heading = ["AP", "AP50", "AP75", "Recall"] if len(runs) == 1 else run_names(runs)
    rows = [["Size" if part == "sizes" else "Class", "Objects", *heading]]
    for key in dict.fromkeys(key for run in runs for key in run[part]):
        each = [run[part].get(key) for run in runs]
        cells = [_score(figures, "ap") if figures else "" for figures in each]
        if len(runs) == 1:
            cells += [f"{each[0][name]:.3f}" for name in ("ap50", "ap75", "recall")]
        rows.append([names.get(key, key), f"{next(filter(None, each))['objects']:,}", *cells])
    return rows


def misses(runs: Sequence[Figures]) -> Rows:
    rows = [
        [label, *(f"{run['misses'][key]:,}" for run in runs)] for key, label in _MISS_NAMES.items()
    ]
    return [["Why objects are missed", *run_names(runs)], *rows]


def search(runs: Sequence[Figures]) -> list[Rows]:
    """A table for each run that was given a least recall."""
    tables = []
    for label, run in zip(run_names(runs), runs, strict=True):
        if figures := run.get("search"):
            title = f"For a recall of {figures['min_recall']:g}"
            title += f" with {label}" if len(runs) > 1 else ""
            rows = [[title, "Threshold", "Recall", "Precision", "False alarms a frame"]]
            for name, own in figures["classes"].items():
                recall = f"{own['recall']:.3f}" + ("" if own["reached"] else " at most")
                costs = f"{own['precision']:.3f}", f"{own['false_alarms_per_frame']:.2f}"
                rows.append([name, f"{own['conf']:.2f}", recall, *costs])
            tables.append([*rows, ["All", "", "", "", f"{figures['false_alarms_per_frame']:.2f}"]])
    return tables


def counts(runs: Sequence[Figures]) -> Rows:
    each = [run["detections"]["classes"] for run in runs]
    names = dict.fromkeys(name for own in each for name in own)
    rows = [[name, *(f"{own.get(name, 0):,}" for own in each)] for name in names]
    return [["Detections", *run_names(runs)], *rows]


def scored(runs: Sequence[Figures]) -> list[Figures]:
    return [run for run in runs if run["ap"] is not None]


def method(runs: Sequence[Figures]) -> list[str]:
    """The protocol, and whatever else a reader needs to trust the figures."""
    lines = [
        f"Protocol {run['protocol']}, with up to {run['max_detections']} detections a frame. "
        f"{run['protocol_description']}"
        for run in scored(runs)
    ] or ["There is no truth, so no protocol applies: these are counts and times alone."]
    if scored(runs):
        lines.append("Brackets hold 95% intervals over frames. Recall is averaged as AP is.")
    for key, what in (("protocol", "protocols"), ("data", "data"), ("objects", "objects")):
        if len({run[key] for run in scored(runs)}) > 1:
            lines.append(f"The runs differ in their {what}, so their scores are not comparable.")
            break
    for name, run in zip(run_names(runs), runs, strict=True):
        if run["latency_ms"]:
            lines.append(f"Latency of {name}: {run['latency_ms']['covers']}.")
        notes = list(run["notes"])
        if figures := run.get("search"):
            text = class_conf_text({key: own["conf"] for key, own in figures["classes"].items()})
            notes.append(f"To search with these thresholds, set class_conf to {text}")
        lines += [note if len(runs) == 1 else f"{name}: {note}" for note in notes]
    return list(dict.fromkeys(lines))


def aligned(rows: Rows) -> str:
    # Names come from users' files, and must not steer the terminal.
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_text(runs: Sequence[Figures]) -> str:
    with_truth = scored(runs)
    tables = [overview(runs)]
    if with_truth:
        tables += [
            breakdown(with_truth, "classes"),
            breakdown(with_truth, "sizes"),
            misses(with_truth),
            *search(with_truth),
        ]
    else:
        tables.append(counts(runs))
    return "\n\n".join([*map(aligned, tables), aligned([[line] for line in method(runs)])])

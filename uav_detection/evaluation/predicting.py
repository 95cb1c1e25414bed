"""Running the pipeline on the frames to score."""

from __future__ import annotations

import threading

from tqdm import tqdm

from uav_detection.datasets.recordings import Recording
from uav_detection.formats.reading import Predictions
from uav_detection.pipeline import Pipeline
from uav_detection.simulation.conditions import under_condition


def predict_frames(
    recording: Recording,
    pipeline: Pipeline,
    name: str,
    condition: str | None = None,
    stop: threading.Event | None = None,
) -> Predictions:
    """For each frame with truth, or for all frames if there is no truth."""
    everything, tracks = range(len(recording.names)), pipeline.settings.track
    scored = recording.truth or everything
    numbers = everything if tracks else scored  # in flight, a tracker sees the others too
    detector = pipeline.detector
    predictions = Predictions(name, {}, detector.classes, condition=condition)
    work = "a Detector call and tracking" if tracks else "a Detector call"
    predictions.latency_covers = f"{work} on {detector.runtime.description}"
    frames = recording.frames(numbers)
    for frame in tqdm(frames, "Detecting", len(numbers), leave=False, disable=None):
        if stop and stop.is_set():
            break
        result = pipeline(under_condition(frame, condition))
        if frame.origin.number in scored:
            predictions.found[frame.origin.number] = result.found
            predictions.latency_ms.append(sum(result.times))
    if unreadable := len(scored) - len(predictions.found):
        predictions.unreadable = unreadable
        predictions.notes.append(f"{unreadable} of {len(scored)} frames could not be read.")
    return predictions

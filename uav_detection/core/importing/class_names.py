"""A model's class names, as other libraries store them."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Any

from uav_detection.core.files import read_text
from uav_detection.core.yaml_files import read_yaml
from uav_detection.errors import UavDetectionError

_MOST_MEBIBYTES = 1


def in_order(names: Any) -> list[str]:
    """From a list, or a dictionary by index. A repeated name, such as `N/A`, gets its index."""
    if isinstance(names, dict):
        by_index = {str(index): name for index, name in names.items()}
        names = [by_index.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list | tuple) or not all(
        isinstance(name, str | int) and str(name).strip() and str(name).isprintable()
        for name in names
    ):
        raise UavDetectionError("the classes must be a list of names, or names numbered from 0.")
    names = [str(name).strip() for name in names]
    counts = Counter(names)
    return [f"{name} {n}" if counts[name] > 1 else name for n, name in enumerate(names)]


def read_class_names(path: Path) -> list[str]:
    """From a data set's YAML, a Hugging Face `config.json`, or text with one name a line."""
    if path.suffix.lower() in (".yaml", ".yml"):
        return in_order(read_yaml(path, as_text=True).get("names"))
    text = read_text(path, _MOST_MEBIBYTES)
    if path.suffix.lower() != ".json":
        return in_order([line.strip() for line in text.splitlines() if line.strip()])
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UavDetectionError(f"{path} is not valid JSON: {error}") from error
    return in_order(content.get("id2label", content) if isinstance(content, dict) else content)

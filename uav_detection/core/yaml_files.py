"""Reading the YAML files that users write."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from uav_detection.core.files import read_text
from uav_detection.errors import UavDetectionError


def read_yaml(path: Path, as_text: bool = False) -> dict[str, Any]:
    """A file's keys and values. With `as_text`, no value becomes a number or a boolean."""
    import yaml  # slow to import

    try:
        content = yaml.load(read_text(path, 1), yaml.BaseLoader if as_text else yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UavDetectionError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UavDetectionError(f"{path} holds no `key: value` lines.")
    return content

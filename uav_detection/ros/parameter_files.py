"""Finding the typing errors in parameter files, which ROS passes over in silence."""

from __future__ import annotations

import difflib
import itertools
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rclpy.node import Node

from uav_detection.errors import UavDetectionError

logger = logging.getLogger(__name__)

_LIKENESS = 0.75  # of a misspelt name to the right one
_OTHER_NAMES = {  # as other detectors call them
    **dict.fromkeys(("confidence", "conf_threshold", "conf_thres", "confidence_threshold"), "conf"),
    "max_det": "max_detections",
}
_WILDCARDS = {"**": "(/[^/]+)*", "*": "/[^/]+"}


def _node_names(section: Any, prefix: str = "") -> Iterator[list[str]]:
    """The parts of each name that a file has parameters for."""
    for key, value in section.items() if isinstance(section, dict) else ():
        if key == "ros__parameters":
            yield re.findall("[^/]+", prefix)
        else:
            yield from _node_names(value, f"{prefix}/{key}")


def _check_node_names(node: Node, path: Path) -> None:
    import yaml

    own = node.get_fully_qualified_name()
    try:
        names = list(_node_names(yaml.load(path.read_bytes(), yaml.BaseLoader)))
    except yaml.YAMLError:  # ROS has read it, with a parser that allows more, such as tabs
        return
    patterns = ("".join(_WILDCARDS.get(p, re.escape(f"/{p}")) for p in name) for name in names)
    if any(re.fullmatch(pattern, own) for pattern in patterns):
        return
    for name in names:
        if difflib.get_close_matches(node.get_name(), name[-1:], cutoff=_LIKENESS):
            raise UavDetectionError(
                f"The parameter file is for the node '/{'/'.join(name)}', and this one is "
                f"'{own}'. Start the file with '/**:', which fits any name."
            )


def check_given_parameters(node: Node) -> None:
    """A file may serve other nodes too, so only a name that resembles one of ours is refused."""
    for flag, path in itertools.pairwise(sys.argv):
        if flag == "--params-file":
            _check_node_names(node, Path(path))
    known = list(node.get_parameters_by_prefix(""))
    for name in node._parameter_overrides:  # rclpy has no public way to the undeclared ones
        if name in known or name.startswith("qos_overrides."):
            continue
        plain = _OTHER_NAMES.get(name.lower(), name.lower())
        nearest = difflib.get_close_matches(plain, known, n=1, cutoff=_LIKENESS)
        if nearest:
            raise UavDetectionError(f"There is no parameter '{name}'. Did you mean '{nearest[0]}'?")
        logger.warning("Ignoring '%s'. The parameters are %s.", name, ", ".join(known))

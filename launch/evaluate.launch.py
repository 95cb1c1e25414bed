"""Play a bag through the detector node at camera rate, and score what a flight would get."""

from launch import LaunchContext, LaunchDescription
from launch_ros.actions import Node

from uav_detection.core.settings import ScoringSettings
from uav_detection.ros.launching import ARGUMENTS, describe, detector_and_player, kinds_of


def nodes(context: LaunchContext) -> list[Node]:
    bag = context.launch_configurations["bag"]
    if not bag:
        raise RuntimeError("Give the bag to score on: bag:=PATH")
    return detector_and_player(context, bag, "evaluator", kinds_of(ScoringSettings.table()))


def generate_launch_description() -> LaunchDescription:
    own = {name: each.description for name, each in ScoringSettings.table().items()}
    # AP needs the low scores too. A namespace keeps the replay off a running system's topics.
    return describe({**ARGUMENTS, **own}, nodes, conf="0.001", namespace="evaluation")

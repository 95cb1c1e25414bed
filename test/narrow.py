"""The shipped recipes with the same parts and losses, but few channels."""

from pathlib import Path

from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.training.recipe import load_recipe

NAMES = ("fasterdet", "cascade", "paper_baseline", "paper_cascade", "paper_fasterdet")


def without_objects(classes):
    return Dataset(tuple(classes), (LabelledImage.from_rows(Path("unread.png"), "", []),))


def narrowed(recipe, side=96):
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    network = recipe.network
    backbone = {"width": 4, "pretrained": None}
    if network.backbone.type == "faster_ghostnet":
        stages = [
            {key: 16 if key == "width" else min(1, value) for key, value in stage}
            for stage in network.backbone.stages
        ]
        backbone = {"stem_width": 8, "stages": stages}
    head = {"top_k": 50, "stage_width": 64}
    if network.head.type == "cascade_rcnn":
        head["samples"] = 48
    return recipe.changed(
        {
            "input_width": side,
            "input_height": side,
            "max_untiled_size": (1920, 1200),
            "network": {"backbone": backbone, "neck": {"width": 24}, "head": head},
            "training": {"start_from": None, "batch_size": 2, "mosaic": {"size": side}},
        }
    )

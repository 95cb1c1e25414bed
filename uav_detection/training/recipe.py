"""A training recipe: the YAML file that describes a network and how to train it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import yaml
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from uav_detection.errors import UavDetectionError, suggest
from uav_detection.files import shipped_folder
from uav_detection.nets.config import Fraction, NetworkConfig, Settings

Side = Annotated[int, Field(ge=64, le=8192, multiple_of=32)]
_MAX_RECIPE_BYTES = 2**20


class MosaicConfig(Settings):
    size: Side = 256
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.4)
    class_balance: Fraction = 0.5  # 0 picks objects evenly, 1 picks classes evenly
    background_share: Fraction = 0.12  # of the tiles, cut anywhere instead of at an object
    whole_share: Fraction = 0.18  # of the mosaics, made of one tile that is cut anywhere


class TrainingConfig(Settings):
    minutes: PositiveFloat = 120
    batch_size: PositiveInt = 8
    muon_rate: PositiveFloat = 0.01
    adam_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.03
    decay_share: Annotated[float, Field(gt=0, le=1)] = 0.6  # the rates fall over this last share
    held_out_share: Annotated[float, Field(gt=0, le=0.5)] = 0.08
    validate_minutes: PositiveFloat = 20
    seed: Annotated[int, Field(ge=0)] = 0
    mosaic: MosaicConfig = MosaicConfig()


class Recipe(Settings):
    input_width: Side = 1280
    input_height: Side = 736
    network: NetworkConfig
    training: TrainingConfig = TrainingConfig()


def load_recipe(name_or_path: str) -> Recipe:
    """A shipped recipe by name, or any YAML file."""
    shipped = {path.stem: path for path in (shipped_folder("config") / "train").glob("*.yaml")}
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise UavDetectionError(f"No recipe '{name_or_path}'. {suggest(name_or_path, shipped)}")
    if path.stat().st_size > _MAX_RECIPE_BYTES:
        raise UavDetectionError(f"{path} is over the limit of 1 MiB for a recipe.")
    try:
        return Recipe.model_validate(yaml.safe_load(path.read_bytes()))
    except yaml.YAMLError as error:
        raise UavDetectionError(f"{path} is not valid YAML: {error}") from error
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'top level'}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        ]
        raise UavDetectionError(f"{path}: {'; '.join(problems)}") from error

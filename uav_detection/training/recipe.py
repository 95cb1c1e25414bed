"""A training recipe: the YAML file that describes a network and how to train it."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from uav_detection.core.files import shipped_folder
from uav_detection.core.manifest import (
    MIN_TILE_SCALE,
    TrainedScale,
    default_untiled_size,
)
from uav_detection.core.model_files import Model
from uav_detection.core.yaml_files import read_yaml
from uav_detection.datasets.splits import HELD_OUT_SHARE
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.nets.config import Fraction, NetworkConfig, Settings

Side = Annotated[int, Field(ge=64, le=8192, multiple_of=32)]
SomeSettings = TypeVar("SomeSettings", bound=Settings)
_BUDGETS = ("minutes", "epochs", "steps")
_OF_ALL_PHASES = (*_BUDGETS, "start_from", "held_out_share", "rename")
_DEFAULT_MINUTES = 120.0


class FalseAlarmsConfig(Settings):
    model: str | None = None  # whose mistakes are looked at again. The default is start_from.
    share: Fraction = 0.3  # of the tiles that would be cut at an object


class MosaicConfig(Settings):
    size: Side = 256
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.4)
    class_balance: Fraction = 0.5  # 0 picks objects evenly, 1 picks classes evenly
    background_share: Fraction = 0.12  # of the tiles, cut anywhere instead of at an object
    whole_share: Fraction = 0.18  # of the mosaics, made of one tile that is cut anywhere
    false_alarms: FalseAlarmsConfig | None = None


class ConditionsConfig(Settings):
    """The share of training pictures that gets each simulated condition."""

    night: Fraction = 0.03
    fog: Fraction = 0.03
    motion_blur: Fraction = 0.03
    inverted: Fraction = 0


class SgdConfig(Settings):
    rate: PositiveFloat = 0.005
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 0.0001
    drops: tuple[Fraction, ...] = (16 / 24, 22 / 24)  # shares of the budget. Each divides by 10.


class TrainingConfig(Settings):
    start_from: str | None = None  # a model whose weights are taken wherever they fit
    rename: str | tuple[str, ...] = ()  # OLD=NEW for the data's classes
    minutes: PositiveFloat | None = None
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    batch_size: PositiveInt = 8  # over all processes
    optimiser: Literal["muon", "sgd"] = "muon"
    muon_rate: PositiveFloat = 0.01
    adam_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.03
    decay_share: Annotated[float, Field(gt=0, le=1)] = 0.6  # the rates fall over this last share
    sgd: SgdConfig = SgdConfig()
    warm_up_steps: PositiveInt = 100
    held_out_share: Annotated[float, Field(gt=0, le=0.5)] = HELD_OUT_SHARE
    validate_minutes: PositiveFloat = 20
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    workers: NonNegativeInt | None = None  # processes that prepare batches
    augmentation: Literal["mosaic", "plain", "crop_and_enlarge", "mix", "cutmix", "cropmix"] = (
        "mosaic"
    )
    mosaic: MosaicConfig = MosaicConfig()
    plain_share: Fraction = 0.25  # of the frames that the other augmentations leave whole
    conditions: ConditionsConfig = ConditionsConfig()

    @model_validator(mode="before")
    @classmethod
    def _one_budget(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        given = [key for key in _BUDGETS if values.get(key) is not None]
        if len(given) > 1:
            raise ValueError(f"give one budget, not {' and '.join(given)}")
        return values if given else {**values, "minutes": _DEFAULT_MINUTES}


class Phase(Settings):
    """Changes to the recipe for one of its runs, which starts from the run before."""

    share: PositiveFloat = 1  # of the budget, relative to the other phases'
    network: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _keeps_the_whole(self) -> Phase:
        for key in _OF_ALL_PHASES:
            if key in self.training:
                raise ValueError(f"training.{key} belongs to the whole recipe, not to a phase")
        return self


class Recipe(Settings):
    input_width: Side = 1280
    input_height: Side = 736
    max_untiled_size: tuple[PositiveInt, PositiveInt] | None = None  # the default follows the input
    min_tile_scale: Annotated[float, Field(gt=0, le=1)] = MIN_TILE_SCALE
    network: NetworkConfig
    training: TrainingConfig = TrainingConfig()
    phases: tuple[Phase, ...] = ()
    average_last: PositiveInt = 1  # how many of the last phases' weights are averaged
    join: str | None = None  # a model that becomes the result's second ensemble member

    @model_validator(mode="after")
    def _endings_fit(self) -> Recipe:
        if self.average_last > max(1, len(self.phases)):
            raise ValueError(f"average_last is {self.average_last}, with {len(self.phases)} phases")
        if self.join and not self.phases:
            raise ValueError("join follows the last phase, and there are none. Add `phases: [{}]`")
        return self

    @property
    def scale(self) -> TrainedScale:
        size = self.input_width, self.input_height
        untiled = self.max_untiled_size or default_untiled_size(size)
        return TrainedScale(size, untiled, self.min_tile_scale)

    def changed(self, changes: dict[str, Any], source: object = "The recipe") -> Recipe:
        return checked(Recipe, _merged(self.model_dump(mode="json"), changes), source)

    def of_phases(self) -> list[Recipe]:
        """A recipe for each phase, with its part of the budget."""
        plain = self.model_copy(update={"phases": (), "average_last": 1, "join": None})
        unit = next(key for key in _BUDGETS if getattr(self.training, key))
        per_share = getattr(self.training, unit) / sum(phase.share for phase in self.phases)
        recipes = []
        for number, phase in enumerate(self.phases, 1):
            budget = phase.share * per_share
            training = phase.training | {unit: budget if unit == "minutes" else round(budget) or 1}
            changes = {"network": phase.network, "training": training}
            recipes.append(plain.changed(changes, f"Phase {number}"))
        return recipes


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A part of another type replaces the base's, as does a budget. All else is merged."""
    if changes.get("type", base.get("type")) != base.get("type"):
        return changes
    merged = dict(base)
    if any(key in changes for key in _BUDGETS):
        merged = {key: value for key, value in base.items() if key not in _BUDGETS}
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if nested else value
    return merged


def checked(kind: type[SomeSettings], content: dict[str, Any], source: object) -> SomeSettings:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            # After a part's name, pydantic puts its type, which is no key.
            pairs = itertools.pairwise((None, *problem["loc"]))
            keys = [key for parent, key in pairs if parent not in ("backbone", "neck", "head")]
            place = ".".join(map(str, keys)) or "top level"
            problems.append(f"{place}: {problem['msg'].removeprefix('Value error, ')}")
        raise UavDetectionError(f"{source}: {'; '.join(problems)}") from error


def find_config(kind: str, name_or_path: str, folder: Path = Path()) -> Path:
    """A file shipped in `config/<kind>/` by its name, or any file from `folder`."""
    shipped = {path.stem: path for path in sorted((shipped_folder("config") / kind).glob("*.yaml"))}
    path = shipped.get(name_or_path, folder / name_or_path)
    if not path.is_file():
        raise UavDetectionError(
            f"'{name_or_path}' is no shipped name and no file. {suggest(name_or_path, shipped)}"
        )
    return path


def _content(name_or_path: str, folder: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    path = find_config("train", name_or_path, folder).resolve()
    if path in children:
        raise UavDetectionError(f"{path} is its own base.")
    content = read_yaml(path)
    if "base" not in content:
        return content
    return _merged(_content(str(content.pop("base")), path.parent, (*children, path)), content)


def load_recipe(name_or_path: str, folder: Path = Path()) -> Recipe:
    """A shipped recipe by name, or any YAML file."""
    return checked(Recipe, _content(name_or_path, folder), name_or_path)


def fine_tuning_recipe(model: Model, name_or_path: str = "fine_tune") -> Recipe:
    """A recipe that starts from a model. A file that names no backbone changes its network."""
    info, content = model.info, _content(name_or_path, Path())
    base: dict[str, Any] = {"input_width": info.input_width, "input_height": info.input_height}
    if all(content.get(key, side) == side for key, side in base.items()):
        base |= {"max_untiled_size": info.max_untiled_size, "min_tile_scale": info.min_tile_scale}
    network = content.get("network")
    has_own = isinstance(network, dict) and "backbone" in network
    content = _merged(base if has_own else {**base, "network": info.network}, content)
    return checked(
        Recipe, _merged(content, {"training": {"start_from": str(model.path)}}), name_or_path
    )

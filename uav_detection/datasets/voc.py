"""Pascal VOC folders, as the challenge, LabelImg, CVAT and Roboflow lay them out."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath

from uav_detection.core.files import read_text
from uav_detection.core.suffixes import files_ending
from uav_detection.datasets import hit_uav
from uav_detection.datasets.labelled import Dataset, LabelledImage, checked_classes, clip_of
from uav_detection.datasets.splits import Part, Split, split_named
from uav_detection.datasets.voc_files import VocFile, is_dont_care, read_voc_file
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import IMAGE_SUFFIXES, find_images

logger = logging.getLogger(__name__)

_MAX_LIST_MEBIBYTES = 256


def _subfolder(folder: Path, *names: str) -> Path:
    """The first of these that exists, in any case, or else the folder itself."""
    children = {child.name.lower(): child for child in sorted(folder.glob("*/")) if child.is_dir()}
    return next((children[name] for name in names if name in children), folder)


def _key(path: Path, folder: Path) -> str:
    """What an image, its labels and its row in a list have in common."""
    return path.relative_to(folder).with_suffix("").as_posix()


def _lines(path: Path) -> list[str]:
    lines = read_text(path, _MAX_LIST_MEBIBYTES).split("\n")
    return list(filter(None, (line.strip(' \t,"') for line in lines)))


class _Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._pictures = path, _subfolder(path, "jpegimages", "images")
        labels = _subfolder(path, "annotations", "labels", "xml", "xmls")
        # With no folder for labels, only those in plain sight make this a data set.
        files = files_ending(labels, ".xml", "*" if labels == path else "**/*")
        if not files and self._pictures != path:
            labels, files = self._pictures, files_ending(self._pictures, ".xml", "**/*")
        self.label_files = {_key(file, labels): file for file in files}

    @cached_property
    def _labels(self) -> dict[str, VocFile]:
        return {key: own for key, file in self.label_files.items() if (own := read_voc_file(file))}

    @cached_property
    def _images(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for image in find_images(self._pictures, nested=True):
            images[_key(image, self._pictures)].append(image)
        return dict(images)

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        """Those of CVAT's list in its order, and any others by the alphabet."""
        names = {each.name for file in self._labels.values() for each in file.objects}
        label_map = self.path / "labelmap.txt"
        rows = _lines(label_map) if label_map.is_file() else []
        listed = [row.rsplit(":", 3)[0].strip() for row in rows if not row.startswith("#")]
        listed = [name for name in listed if name != "background" or name in names]
        ordered = dict.fromkeys([*listed, *sorted(names)])
        return checked_classes([name for name in ordered if not is_dont_care(name)], self.path)

    def _image(self, key: str) -> Path:
        """By its labels' own name first, since `<filename>` outlives a renaming."""
        labels = self._labels.get(key)
        stated = labels.image_name if labels else ""
        stated_key = (Path(key).parent / Path(stated).stem).as_posix()
        images = self._images.get(key) or self._images.get(stated_key, [])
        if len(images) > 1:
            images = [image for image in images if image.name == stated] or images
        if len(images) != 1:
            raise UavDetectionError(
                f"{labels.path if labels else self.path} needs one image named '{key}' in "
                f"{self._pictures}, which has {len(images)}."
            )
        return images[0]

    def read(self, keys: Sequence[str]) -> Dataset:
        labelled, owners = [], dict[Path, str]()
        for key in keys:
            if key in self.label_files and key not in self._labels:
                continue
            image = self._image(key)
            if owners.setdefault(image, key) != key:
                raise UavDetectionError(f"Both '{owners[image]}' and '{key}' label {image}.")
            if labels := self._labels.get(key):
                labelled.append(labels.labelled(image, self._classes))
            else:
                labelled.append(LabelledImage.from_rows(image, clip_of(image), []))
        if not (count := sum(key in self._labels for key in keys)):
            raise UavDetectionError(f"No image of a split of {self.path} has a Pascal VOC file.")
        if count < len(labelled):
            logger.info("%d images have no XML, and count as background.", len(labelled) - count)
        dataset = Dataset(self._classes, tuple(labelled))
        # LabelImg forgets the database of each file that a user corrects.
        is_hit_uav = any(file.database == hit_uav.DATABASE for file in self._labels.values())
        return hit_uav.with_own_classes(dataset) if is_hit_uav else dataset

    def read_unlisted(self, keys: Sequence[str]) -> Dataset:
        """An image with no file may be one that nobody has looked at yet."""
        dataset = self.read(keys)
        if (others := len(self._images) - len(self._labels)) > 0:
            logger.warning("%d images of %s have no XML, and are left out.", others, self.path)
        return dataset


def _listed_key(row: str) -> str:
    path = PureWindowsPath(row)  # takes both kinds of slash
    return (path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path).as_posix()


def _splits(lists: Sequence[Path]) -> dict[Split | None, list[str]]:
    """Each image is in one split. So `trainval` adds what `train` and `val` lack, and no more."""
    stems = {path.stem for path in lists}
    # `car_train.txt`, beside `train.txt`, says which of those images have a car.
    lists = [path for path in lists if not any(path.stem.endswith(f"_{s}") for s in stems)]
    splits: dict[Split | None, list[str]] = defaultdict(list)
    taken = set()
    for split in ("test", "val", "train", None):
        for path in lists:
            for key in map(_listed_key, _lines(path) if split_named(path.stem) == split else ()):
                if key not in taken:
                    taken.add(key)
                    splits[split].append(key)
    return splits


def find_listed_voc(path: Path) -> list[Part]:
    """With its splits in `ImageSets/Main`."""
    if (sets := _subfolder(path, "imagesets")) == path:
        return []
    folder, lists = _Folder(path), files_ending(_subfolder(sets, "main"), ".txt")
    splits = _splits(lists) if folder.label_files else {}
    return [Part(split, partial(folder.read, keys)) for split, keys in splits.items()]


def find_voc(path: Path) -> list[Part]:
    """With no lists. Subfolders such as `annotations/test` are splits."""
    folder, splits = _Folder(path), defaultdict(list)
    for key in folder.label_files:
        splits[split_named(key.rpartition("/")[0])].append(key)
    if not any(b"<annotation" in _start(file) for file in folder.label_files.values()):
        return []
    return [Part(split, partial(folder.read_unlisted, keys)) for split, keys in splits.items()]


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096).replace(b"\0", b"").replace(b"<annotations", b"")  # CVAT's own

"""What every runtime offers to the detector."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from uav_detection.core.families import Candidates, families
from uav_detection.core.manifest import Manifest


class Runtime(ABC):
    """A loaded network. Give an image to `family.place`, then call `run`."""

    description: str  # library, version, device and precision
    fallback = ""  # why "auto" took this one over a faster one that should have worked

    def __init__(self, info: Manifest) -> None:
        self.info = info
        self.family = families()[info.family](info)
        self.lock = (
            threading.Lock()
        )  # for its buffers and its lanes', from `place` to the last read

    @property
    def canvas(self) -> NDArray[Any]:
        """The image as the network reads it."""
        return self.family.inputs[self.info.input_name][0]  # type: ignore[no-any-return]

    def lanes(self) -> Sequence[Runtime]:
        """Runtimes that share a batch between them, each on a thread of its own."""
        return [self]

    @abstractmethod
    def run(self) -> Candidates:
        """The family's decoded outputs, valid until the next run."""

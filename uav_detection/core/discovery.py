"""Finding the modules of a folder, so that a new source or format needs no entry in a list."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from typing import Any


@functools.cache
def definitions(package: str, name: str) -> dict[str, Any]:
    """What each module of a package defines under `name`, by the module's name."""
    modules = {
        each.name: importlib.import_module(f"{package}.{each.name}")
        for each in pkgutil.iter_modules(importlib.import_module(package).__path__)
    }
    return {key: getattr(module, name) for key, module in modules.items() if hasattr(module, name)}

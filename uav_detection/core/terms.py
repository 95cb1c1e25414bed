"""The terms of use that a model takes on from its training data."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterable

logger = logging.getLogger(__name__)

KNOWN_TERMS = {
    "visdrone": "Non-commercial use only, under VisDrone's CC BY-NC-SA 3.0.",
    "uavdt": "Research use only, under UAVDT's terms.",
    "hit-uav": "Any use, with credit to HIT-UAV (Suo et al., 2023) under its CC BY 4.0.",
}


def terms_named_in(text: str) -> tuple[str, ...]:
    """Those of the published data sets that a folder's name or a description mentions."""
    return tuple(terms for name, terms in KNOWN_TERMS.items() if name in text.lower())


def merged_terms(*sources: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(itertools.chain(*sources)))


def log_terms(terms: Iterable[str]) -> None:
    for each in terms:
        logger.info("The model's terms: %s", each)

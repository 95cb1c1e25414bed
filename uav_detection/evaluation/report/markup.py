"""HTML as a tree of elements, in which a string can only ever be text."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element

Node = Element | str


def element(tag: str, *children: Node, **attributes: object) -> Element:
    """An underscore in an attribute's name stands for a hyphen, or at its end for nothing."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    parent = Element(tag, named)
    for child in children:
        if not isinstance(child, str):
            parent.append(child)
        elif len(parent):
            parent[-1].tail = (parent[-1].tail or "") + child
        else:
            parent.text = (parent.text or "") + child
    return parent


def table(rows: Sequence[Sequence[str]]) -> Element:
    heading = element("tr", *(element("th", cell, scope="col") for cell in rows[0]))
    body = (
        element("tr", element("th", row[0], scope="row"), *(element("td", c) for c in row[1:]))
        for row in rows[1:]
    )
    return element("div", element("table", heading, *body), class_="scroll")

import numpy as np
import pytest

from uav_detection.io import lettering as module
from uav_detection.io.drawing import write_caption
from uav_detection.io.lettering import lettering


@pytest.mark.parametrize(
    "names", [("汽车", "行人"), ("όχημα", "άτομο"), ("รถ", "คน"), ("車", "人")]
)
def test_names_in_any_script_can_be_told_apart(names):
    drawn = [lettering(name, 1) for name in (*names, "?" * len(names[0]))]
    assert len({each.tobytes() for each in drawn}) == 3
    assert all(each.max() > 128 for each in drawn)


def test_with_no_font_a_name_is_spelt_in_latin_letters(monkeypatch):
    monkeypatch.setattr(module, "_font_with", lambda _: None)
    np.testing.assert_array_equal(lettering("машина", 2), lettering("mashina", 2))


def test_a_caption_is_cut_at_the_pictures_edges():
    picture = np.full((25, 12, 3), 200, np.uint8)
    for row in (1, 2):
        write_caption(picture, "grüne Fläche", "3", row=row)
    assert (picture[:18] == 200).all() and picture[18:].min() == 50

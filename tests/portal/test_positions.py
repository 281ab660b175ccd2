import pytest

from broker import InputError
from broker.portal.positions import parse_cone


@pytest.mark.parametrize(
    "position",
    [("187.5", -0.5), ("12:30", "-00:30"), ("12h30m00s", "\u221200°30\u203200″"), ("187.5°", "-0.5d")],
)
def test_a_position_is_read_as_in_a_catalogue(position):
    assert parse_cone((*position, "2")) == pytest.approx((187.5, -0.5, 2))


@pytest.mark.parametrize(
    ("near", "cause"), [((1, 2, "0:1:0"), "radius"), (("\udcff", 2, 3), "right ascension")]
)
def test_what_is_no_position(near, cause):
    with pytest.raises(InputError, match=cause):
        parse_cone(near)

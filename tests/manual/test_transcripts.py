import pytest

from tests.kafka.fixtures import _require_java
from tests.manual.transcripts import PAGES, ROOT, differences, performed

ON_KAFKA = "docs/tutorial.md"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.kafka] * (name == ON_KAFKA)) for name in PAGES]
)
def test_the_commands_print_what_the_page_shows(name):
    if name == ON_KAFKA:
        _require_java()
    page = (ROOT / name).read_text("utf-8")
    assert "```console\n$ " in page
    assert not differences(page, performed(page)), "if the product is right, run `make transcripts`"


@pytest.mark.parametrize(
    ("printed", "is_alike"),
    [
        ("example-1: Ia  0.88, peak of 17.3 in 7 days, 8 alerts", True),
        ("example-1: Ia 0.71, peak of 17.1 in 8 days, 8 alerts", False),
        ("example-1: II 0.93, peak of 17.1 in 8 days, 8 alerts", False),
        ("example-2: Ia 0.93, peak of 17.1 in 8 days, 8 alerts", False),
        ("example-1: Ia 0.93, peak of 19.1 in 8 days, 8 alerts", False),
        ("example-1: Ia 0.93, peak of 17.1 in 8 days, 9 alerts", False),
        ("", False),
    ],
)
def test_only_small_changes_of_measurements_are_let_through(printed, is_alike):
    assert bool(differences("example-1: Ia 0.93, peak of 17.1 in 8 days, 8 alerts", printed)) != is_alike

"""That the README's figures equal their sources is tested with the other generated text."""

import re

import pytest

from tests.manual.figures import COPY, ROOT, cell, with_current_figures

README = (ROOT / "README.md").read_text("utf-8")
ZTF, SPCC = "real-ztf-alerts", "spcc-on-the-4264-test-objects-of-garg-2026"
PLAIN, PHOTO_Z, WITH = "Without redshift", "With host", "With redshift"
# The section, row and column in docs/models.md; then the model, and the row and column in its card.
FROM_CARDS = [
    (ZTF, "Macro F1", "ztf", "ztf", "Macro F1 among", PLAIN),
    (ZTF, "Ia ROC-AUC", "ztf", "ztf", "Ia ROC-AUC at the last alert", "Value"),
    (ZTF, "Ia flagged", "ztf", "ztf", "Ia flagged", "Value"),
    (ZTF, "Supernovae called", "ztf", "ztf", "Supernovae called", PLAIN),
    (SPCC, "F1 at 0.5", PLAIN, "spcc", "Ia F1", PLAIN),
    (SPCC, "F1 at 0.5", PHOTO_Z, "spcc", "Ia F1", WITH),
    (SPCC, "PR-AUC, whole", PLAIN, "spcc", "Ia PR-AUC", PLAIN),
    (SPCC, "PR-AUC, whole", PHOTO_Z, "spcc", "Ia PR-AUC", WITH),
    ("plasticc", "Weighted log-loss", PLAIN, "plasticc", "Weighted log-loss", PLAIN),
    ("plasticc", "Weighted log-loss", PHOTO_Z, "plasticc", "Weighted log-loss", WITH),
]


@pytest.mark.parametrize(("section", "row", "column", "model", "card_row", "card_column"), FROM_CARDS)
def test_a_figure_and_its_interval_are_the_cards(section, row, column, model, card_row, card_column):
    copies = re.findall(r"(\d+\.(\d+))(%?)", cell(f"docs/models.md#{section}", row, column))
    sources = re.findall(r"\d+\.\d+", cell(f"models/{model}/MODEL_CARD.md#figures", card_row, card_column))
    assert 0 < len(copies) <= len(sources)
    for (copy, decimals, percent), source in zip(copies, sources, strict=False):
        assert abs(float(copy) - float(source) * (100 if percent else 1)) < 0.5001 / 10 ** len(decimals)


def test_the_readme_has_no_figure_of_its_own():
    headlines = README[README.index("## Accuracy") : README.index("## Limits")]
    assert not re.findall(
        r"\d+\.\d+(?![.\d])|\d[\d,]*(?:x|,\d+| of \d+)|\d+%(?! purity)",
        COPY.sub("", headlines).replace("0.1.0", ""),
    )


def test_a_wrong_copy_is_noticed():
    wrong = COPY.sub(r"[0][\1]", README, count=1)
    assert wrong != README and with_current_figures(wrong) != wrong

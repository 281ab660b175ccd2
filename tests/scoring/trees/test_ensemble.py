import os
import subprocess
import sys

import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier

from broker.errors import InputError
from broker.scoring.trees.ensemble import Trees
from broker.scoring.trees.importing import from_forest, from_xgboost


def problem(n_classes, n_rows=1500):
    rng = np.random.default_rng(n_classes)
    features = rng.normal(size=(n_rows, 9)).astype(np.float32)
    features[:, 1] = features[:, 1].round()
    score = features[:, 0] + features[:, 1] * features[:, 2] + rng.normal(0, 0.5, n_rows)
    labels = np.digitize(score, np.quantile(score, np.linspace(0, 1, n_classes + 1)[1:-1] ** 1.5))
    features[:, :6][rng.random((n_rows, 6)) < 0.15] = np.nan
    features[labels == 0, 5] = np.nan  # being missing is itself informative
    return features, labels


def on_thresholds(trees, features):
    """Rows with values exactly on, just below and just above the thresholds, and missing anywhere."""
    rng = np.random.default_rng(0)
    rows = features[:700].copy()
    splits = np.flatnonzero((trees.left >= 0) & np.isfinite(trees.threshold))
    for row in rows:
        nodes = rng.choice(splits, 5)
        cuts = trees.threshold[nodes]
        row[trees.feature[nodes]] = np.nextafter(cuts, cuts + rng.integers(-1, 2, 5).astype(np.float32))
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return rows


MODELS = {
    "binary": (2, lambda: xgboost.XGBClassifier(n_estimators=40, max_depth=4, max_bin=255)),
    "multiclass": (5, lambda: xgboost.XGBClassifier(n_estimators=20, max_depth=6, max_bin=128)),
    "vector leaves": (11, lambda: xgboost.XGBClassifier(n_estimators=10, multi_strategy="multi_output_tree")),
    "pruned": (3, lambda: xgboost.XGBClassifier(n_estimators=30, gamma=8, tree_method="exact")),
    "shallow forest": (3, lambda: RandomForestClassifier(10, max_depth=5, random_state=0)),
    "many leaves": (2, lambda: xgboost.XGBClassifier(n_estimators=7, max_depth=9, min_child_weight=0)),
    "binary forest": (2, lambda: RandomForestClassifier(10, random_state=0, class_weight="balanced")),
    "deep forest": (14, lambda: RandomForestClassifier(20, random_state=0)),
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    n_classes, make = MODELS[request.param]
    features, labels = problem(n_classes)
    library = make().set_params(n_jobs=1).fit(features, labels)
    is_forest = isinstance(library, RandomForestClassifier)
    trees = from_forest(library) if is_forest else from_xgboost(library.get_booster())
    return library, trees, on_thresholds(trees, features)


def test_equals_the_library(fitted):
    library, trees, rows = fitted
    np.testing.assert_allclose(trees.probabilities(rows), library.predict_proba(rows), atol=1e-5, rtol=0)


@pytest.mark.parametrize("batch", [1, 7, 129, 300])
def test_batch_size_changes_no_bit(fitted, batch):
    _, trees, rows = fitted
    parts = [trees.probabilities(rows[start : start + batch]) for start in range(0, len(rows), batch)]
    np.testing.assert_array_equal(np.concatenate(parts), trees.probabilities(rows))


def test_no_rows(fitted):
    _, trees, rows = fitted
    assert trees.probabilities(rows[:0]).shape == (0, trees.n_classes)


def test_wrong_number_of_features_is_refused(fitted):
    _, trees, rows = fitted
    with pytest.raises(InputError, match="9 features"):
        trees.probabilities(rows[:, :4])


@pytest.mark.parametrize(
    ("name", "value"),
    [("left", 0), ("left", 10**8), ("feature", 9), ("feature", -1), ("outputs", 14), ("starts", 3)],
)
def test_damaged_arrays_are_refused(fitted, name, value):
    arrays = {key: array.copy() for key, array in fitted[1].to_arrays().items()}
    Trees.from_arrays(arrays)
    arrays[name][0] = value
    with pytest.raises(InputError, match="damaged"):
        Trees.from_arrays(arrays)


ON_ANOTHER_PROCESSOR = """
import numpy as np
from broker.scoring.bundle import load_model
from broker.scoring.trees import lanes
for name in ("spcc", "ztf"):
    trees = load_model(name).trees
    rows = np.random.default_rng(0).standard_normal((150, trees.n_features), np.float32)
    print(lanes.margins(lanes.prepare(trees), rows).tolist())
"""


@pytest.mark.skipif(not np._core._multiarray_umath.__cpu_features__.get("AVX2"), reason="needs AVX2")
def test_narrower_vector_instructions_change_no_bit():
    def margins(**processor):
        command = [sys.executable, "-c", ON_ANOTHER_PROCESSOR]
        return subprocess.run(command, env=os.environ | processor, capture_output=True, check=True).stdout

    narrower = [margins(NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES=each) for each in ("", "+avx2")]
    assert narrower == [margins()] * 2

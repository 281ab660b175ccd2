"""Compiles the kernels that score a feature set, while a first `classify` compiles those that come before."""

import sys

import numpy as np

from broker.core.context import unknown_context
from broker.core.photometry import POINT, Curves
from broker.features import find_feature_set
from broker.scoring.bundle import find_bundle, load_model, read_manifest, shipped_models

_MANY = 100  # the trees have a kernel for few rows, and one for many


def compile_scoring(feature_set: str) -> None:
    """Every set with templates ends with the kernels of `shape`, so `classify` reaches those last."""
    shipped = {read_manifest(find_bundle(name)).feature_set: name for name in shipped_models()}
    first = "shape" if find_feature_set(feature_set).templated else feature_set
    for name, size in ((first, 1), (feature_set, 1), (feature_set, _MANY)):
        if name in shipped:
            empty = Curves(np.zeros(size + 1, np.int64), np.empty(0, POINT), unknown_context(size))
            load_model(shipped[name]).score(empty)


if __name__ == "__main__":
    compile_scoring(sys.argv[1])

import pytest

from broker import Pipeline
from broker.features.shape.measure import measure_curves
from broker.features.shape.templates import _match
from broker.offline.ahead import compile_scoring
from broker.scoring.trees import lanes, walk


@pytest.mark.parametrize(("feature_set", "model"), [("shape", "spcc"), ("event", "ztf")])
def test_the_kernels_are_compiled_for_the_types_that_real_curves_have(feature_set, model):
    compile_scoring(feature_set)
    kernels = (measure_curves, _match, walk.margins, lanes._fill)
    compiled = [kernel.signatures for kernel in kernels]
    for size in (1, 200):
        Pipeline(model).practise(size)
    assert [kernel.signatures for kernel in kernels] == compiled

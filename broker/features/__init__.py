"""The registry of feature sets."""

from importlib import import_module

from broker.errors import unknown
from broker.features.base import FeatureSet

# Each module names its sets in capitals. Only the one in use is imported, to keep start-up short.
_MODULES = {
    "compact16": "compact",
    "compact31": "compact",
    "statistics": "statistics",
    "statistics13": "statistics",
    "shape": "shape",
    "event": "event",
    "deep": "deep",
}
FEATURE_SETS = tuple(_MODULES)


def find_feature_set(name: str) -> FeatureSet:
    if name not in _MODULES:
        raise unknown("feature set", name, FEATURE_SETS)
    feature_set: FeatureSet = getattr(import_module(f"broker.features.{_MODULES[name]}"), name.upper())
    return feature_set

"""Tree ensembles as plain arrays, whichever library grew them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from broker.errors import InputError
from broker.photometry import Array, offsets_of
from broker.scoring import lanes, walk

LINKS = ("logistic", "softmax", "identity")
_XGBOOST_LINKS = {"binary:logistic": "logistic", "multi:softprob": "softmax"}
_MIN_ROWS_FOR_LANES = 24


class _GrownTree(NamedTuple):
    """One tree with its library's numbering: parents before children, -1 for a leaf's children."""

    left: Array
    right: Array
    feature: Array
    threshold: Array
    missing_left: Array
    cover: Array
    values: Array


@dataclass(frozen=True, eq=False)
class Trees:
    """Tree t has the nodes `starts[t]:starts[t + 1]`, its root first.

    A row goes to `left` if its feature is below the threshold, or is NaN and `missing_left` is set,
    and else to `left + 1`. At a leaf, where `left` is -1, the node's `values` are added to the margins
    from column `outputs[t]` on. Margins start at `base`, and `link` makes them probabilities.
    """

    starts: Array
    outputs: Array
    left: Array
    feature: Array
    threshold: Array
    missing_left: Array
    cover: Array  # training weight that reached the node, for TreeSHAP
    values: Array
    base: Array
    link: str
    n_features: int

    @property
    def n_classes(self) -> int:
        return 2 if self.link == "logistic" else len(self.base)

    def margins(self, features: Array) -> Array:
        """The same bits for a row in any batch: both kernels add the trees in order, in float32."""
        features = np.ascontiguousarray(features, np.float32)
        if features.ndim != 2 or features.shape[1] != self.n_features:
            raise InputError(f"The trees take {self.n_features} features a row, not shape {features.shape}")
        if len(features) >= _MIN_ROWS_FOR_LANES and self._lanes is not None:
            return lanes.margins(self._lanes, features)
        return walk.margins(self._walk, features)

    def probabilities(self, features: Array) -> Array:
        """As the library's `predict_proba`."""
        return self.apply_link(self.margins(features))

    def apply_link(self, margins: Array) -> Array:
        return margins if self.link == "identity" else walk.softmax(margins, self.n_classes)

    @cached_property
    def _walk(self) -> walk.Program:
        return walk.prepare(self)

    @cached_property
    def _lanes(self) -> lanes.Program | None:
        return lanes.prepare(self)

    def to_arrays(self) -> dict[str, Array]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Trees":
        """Raises InputError unless the arrays are trees, since the kernels check no index."""
        try:
            trees = cls(
                **{name: arrays[name].astype(np.int32) for name in ("starts", "outputs", "left", "feature")},
                **{
                    name: arrays[name].astype(np.float32) for name in ("threshold", "cover", "values", "base")
                },
                missing_left=arrays["missing_left"].astype(bool),
                link=str(arrays["link"]),
                n_features=int(arrays["n_features"]),
            )
            sound = trees._is_sound()
        except (KeyError, ValueError, TypeError, IndexError):
            sound = False
        if not sound:
            raise InputError("The trees of the model are damaged. Copy or train it again.")
        return trees

    def _is_sound(self) -> bool:
        n_nodes, width = self.values.shape
        columns = (self.left, self.feature, self.threshold, self.missing_left, self.cover)
        sizes = np.diff(self.starts)
        splits = np.flatnonzero(self.left >= 0)
        tree = np.searchsorted(self.starts, splits, "right") - 1
        return bool(
            self.link in LINKS
            and all(column.shape == (n_nodes,) for column in columns)
            and self.base.ndim == self.starts.ndim == 1
            and (self.link != "logistic" or len(self.base) == 1)
            and width in (1, len(self.base))
            and self.outputs.shape == sizes.shape
            and (self.starts[0], self.starts[-1]) == (0, n_nodes)
            and np.array_equal(sizes, 2 * np.bincount(tree, minlength=len(sizes)) + 1)
            and np.array_equal(self.left[splits], 2 * np.arange(len(splits)) + tree + 1)
            and (self.left[splits] > splits).all()
            and 0 <= self.feature.min() <= self.feature.max() < self.n_features
            and 0 <= self.outputs.min() <= self.outputs.max() <= len(self.base) - width
            and not np.isnan(self.threshold).any()
            and np.isfinite(self.values).all()
            and np.isfinite(self.base).all()
        )

    @classmethod
    def from_xgboost(cls, booster: Any) -> "Trees":
        """From a Booster with numeric splits. All rounds are taken: slice it after early stopping."""
        learner = json.loads(booster.save_raw("json"))["learner"]
        objective, parameters = learner["objective"]["name"], learner["learner_model_param"]
        if objective not in _XGBOOST_LINKS or learner["gradient_booster"]["name"] != "gbtree":
            raise InputError(f"Only gbtree boosters with objective {' or '.join(_XGBOOST_LINKS)} are served")
        link, model = _XGBOOST_LINKS[objective], learner["gradient_booster"]["model"]
        base = np.atleast_1d(json.loads(parameters["base_score"])).astype(np.float64)
        if link == "logistic":
            base = np.log(base / (1 - base))
        base = np.broadcast_to(base, max(1, int(parameters["num_class"])))
        grown = [_from_xgboost(tree) for tree in model["trees"]]
        return cls._assemble(grown, model["tree_info"], base, link, int(parameters["num_feature"]))

    @classmethod
    def from_forest(cls, forest: Any) -> "Trees":
        """From a scikit-learn RandomForestClassifier or ExtraTreesClassifier."""
        grown = [_from_sklearn(member.tree_, len(forest.estimators_)) for member in forest.estimators_]
        base = np.zeros(forest.n_classes_)
        return cls._assemble(grown, [0] * len(grown), base, "identity", forest.n_features_in_)

    @classmethod
    def _assemble(
        cls, grown: Sequence[_GrownTree], outputs: Sequence[int], base: Array, link: str, n_features: int
    ) -> "Trees":
        ordered = [_siblings_together(tree) for tree in grown]
        starts = offsets_of(np.array([len(tree.left) for tree in ordered]))
        nodes = _GrownTree(*(np.concatenate(column) for column in zip(*ordered, strict=True)))
        split = nodes.left >= 0
        arrays = {
            "starts": starts,
            "outputs": outputs,
            "left": np.where(split, nodes.left + np.repeat(starts[:-1], np.diff(starts)), -1),
            "feature": np.where(split, nodes.feature, 0),
            "threshold": np.where(split, nodes.threshold, 0),
            "missing_left": split & (nodes.missing_left != 0),
            "cover": nodes.cover,
            "values": np.where(split[:, None], 0, nodes.values),
            "base": base,
            "link": link,
            "n_features": n_features,
        }
        return cls.from_arrays({name: np.asarray(array) for name, array in arrays.items()})


def _siblings_together(tree: _GrownTree) -> _GrownTree:
    """Renumber breadth first, so that the children of the k-th split are nodes 2k + 1 and 2k + 2."""
    left, right, order = tree.left.tolist(), tree.right.tolist(), [0]
    for node in order:
        if left[node] >= 0:
            order += (left[node], right[node])
    ordered = _GrownTree(*(column[order] for column in tree))
    split = ordered.left >= 0
    return ordered._replace(left=np.where(split, 2 * np.cumsum(split) - 1, -1))


def _from_xgboost(tree: Mapping[str, Any]) -> _GrownTree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    threshold = np.array(tree["split_conditions"], np.float32)
    values, width = threshold[:, None], int(tree["tree_param"]["size_leaf_vector"])
    if width > 1:  # a leaf's right child is then the row of its vector
        values = np.array(tree["leaf_weights"], np.float32).reshape(-1, width)[np.where(left < 0, right, 0)]
    feature, missing_left, cover = (
        np.array(tree[key]) for key in ("split_indices", "default_left", "sum_hessian")
    )
    return _GrownTree(left, right, feature, threshold, missing_left, cover, values)


def _from_sklearn(tree: Any, n_trees: int) -> _GrownTree:
    # scikit-learn tests float32 <= float64; that is `<` against the next float32 above.
    rounded = tree.threshold.astype(np.float32)
    threshold = np.where(rounded > tree.threshold, rounded, np.nextafter(rounded, np.float32(np.inf)))
    values = tree.value[:, 0] / tree.value[:, 0].sum(axis=1, keepdims=True) / n_trees
    children = tree.children_left, tree.children_right
    return _GrownTree(
        *children, tree.feature, threshold, tree.missing_go_to_left, tree.weighted_n_node_samples, values
    )

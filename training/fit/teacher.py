"""Neural networks on the trees' own features. Trees that learn their probabilities overfit a few thousand
objects less than trees that learn the labels.

Each network leaves out one fold of the objects, and so can judge it fairly. Besides the class it learns to
foretell what the whole curve, with its redshift, will look like, which says far more than a label does.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from broker.core.arrays import Array
from broker.errors import InputError
from training.recipe import TeacherSettings

_BATCH, _FEWEST_STEPS = 512, 200
_LEARNING_RATE, _WEIGHT_DECAY, _INPUT_NOISE = 4e-3, 0.3, 0.15
_LEVELS, _SAMPLE = np.linspace(0.005, 0.995, 23), 20_000
_CHUNK = 16_384


class Pupils(NamedTuple):
    """The labelled set, a row at a time."""

    labels: Array
    folds: Array
    hindsight: Array  # measures of the whole curve, NaN where there is none


class _Ranks:
    """Turns each feature into the normal deviate of its rank."""

    def __init__(self, features: Array) -> None:
        sample, self._scales = features[:: 1 + len(features) // _SAMPLE], []
        for column in sample.T:
            known = column[~np.isnan(column)]
            quantiles = np.quantile(known if len(known) else 0, _LEVELS)
            distinct, which = np.unique(quantiles, return_inverse=True)
            self._scales.append((distinct, ndtri(np.bincount(which, _LEVELS) / np.bincount(which))))
        self._gappy = np.sort(np.unique(np.isnan(sample), axis=1, return_index=True)[1])

    def __call__(self, features: Array) -> Array:
        ranks = [
            np.interp(column, *scale) for column, scale in zip(features.T.copy(), self._scales, strict=True)
        ]
        return np.where(np.isnan(features), np.nan, np.array(ranks, np.float32).T)

    def inputs(self, features: Array) -> Array:
        """The ranks, and then which features are missing."""
        parts = np.array_split(features, 1 + len(features) // _CHUNK)
        return np.concatenate(
            [np.hstack([np.nan_to_num(self(p)), np.isnan(p[:, self._gappy])]) for p in parts]
        )


class Teacher:
    def __init__(
        self, settings: TeacherSettings, pupils: Pupils, rows: Array, features: Array, seed: int
    ) -> None:
        """`rows` gives each curve's pupil."""
        torch = self._torch = find_torch()
        self._settings = settings
        self._ranks = _Ranks(features)
        self._n_classes = int(pupils.labels.max()) + 1
        inputs, labels = torch.from_numpy(self._ranks.inputs(features)), torch.from_numpy(pupils.labels[rows])
        hindsight = torch.from_numpy(_Ranks(pupils.hindsight)(pupils.hindsight))
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self._networks = [
                self._train(inputs, labels, hindsight, rows, np.flatnonzero(pupils.folds[rows] != fold))
                for fold in range(settings.networks)
            ]

    def _train(self, inputs: Any, labels: Any, hindsight: Any, rows: Array, allowed: Array) -> Any:
        torch, nn, settings, width = self._torch, self._torch.nn, self._settings, self._settings.width
        first = nn.Sequential(nn.Linear(inputs.shape[1], width), nn.SiLU())
        rest = nn.Sequential(
            *(nn.Linear(width, width // 2), nn.SiLU(), nn.Linear(width // 2, width // 2), nn.SiLU()),
            nn.Linear(width // 2, self._n_classes + hindsight.shape[1]),
        )
        network = nn.Sequential(first, rest)
        steps = max(math.ceil(settings.passes * len(allowed) / _BATCH), _FEWEST_STEPS)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _LEARNING_RATE, total_steps=steps, pct_start=0.15
        )
        # Drawing noise afresh for each step would take longer than the step.
        noise = _INPUT_NOISE * torch.randn(8 * _BATCH, inputs.shape[1])
        kept = (torch.rand(8 * _BATCH, width) >= settings.dropout) / (1 - settings.dropout)
        known, hindsight = (~hindsight.isnan()).float(), hindsight.nan_to_num()
        curves, pupils = torch.from_numpy(allowed), torch.from_numpy(rows)
        for _ in range(steps):
            batch, at = curves[torch.randint(len(curves), (_BATCH,))], int(torch.randint(7 * _BATCH, ()))
            outputs = rest(first(inputs[batch] + noise[at : at + _BATCH]) * kept[at : at + _BATCH])
            misses = (outputs[:, self._n_classes :] - hindsight[pupils[batch]]) ** 2 * known[pupils[batch]]
            loss = nn.functional.cross_entropy(outputs[:, : self._n_classes], labels[batch])
            optimiser.zero_grad()
            (loss + settings.hindsight * misses.mean()).backward()
            optimiser.step()
            schedule.step()
        return network

    def probabilities(self, features: Array) -> Array:
        """[network, curve, class]"""
        with self._torch.no_grad():
            chunks = self._torch.from_numpy(self._ranks.inputs(features)).split(_CHUNK)
            return np.array(
                [
                    np.concatenate(
                        [network(rows)[:, : self._n_classes].softmax(dim=1).numpy() for rows in chunks]
                    )
                    for network in self._networks
                ]
            )


def find_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise InputError(
            "The recipe's teacher needs PyTorch: pip install 'snbroker[neural]', or set `teacher: null`"
        ) from None
    return torch

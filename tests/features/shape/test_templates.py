import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from broker.errors import InputError
from broker.features.shape import SHAPE, Shape
from broker.features.shape.cells import FIRST_FLUX, PHASE_EDGES, REDSHIFT, count_cells
from broker.features.shape.templates import FIRST_MODE, MEAN, ROWS, VARIANCE, Templates
from broker.kernels.simd import WIDTH
from broker.surveys import DES
from tests.synthetic import curves_of, supernova
from training.fit.template_gradient import WORK_ROWS, add_gradients

CLASS_OF = np.repeat([0, 0, 1, 2], WIDTH)


def made_up(blocks):
    """Templates with this many blocks for each class."""
    rng = np.random.default_rng(0)
    table = rng.normal(0, 0.1, (sum(blocks), count_cells(4), ROWS, WIDTH))
    table[:, :, MEAN] += 0.3
    table[:, :, VARIANCE] = 10 ** rng.uniform(-1.3, -0.7, table[:, :, VARIANCE].shape)
    return {
        "table": table,
        "log_prior": rng.normal(size=(sum(blocks), WIDTH)),
        "class_starts": np.cumsum([0, *blocks]),
        "sharpness": np.array(0.1),
        "classes": np.arange(len(blocks)).astype(str),
    }


@pytest.fixture
def learnt():
    return made_up([2, 1, 1])


@pytest.fixture
def curves():
    rng = np.random.default_rng(1)
    made = curves_of(*(supernova(rng, size) for size in (1, 7, 60, 400)))
    made.context["redshift"][::2], made.context["redshift_err"] = 0.3, 0.05
    return made


def dense_scores(learnt, cells):
    """Each template's score and chi², from its full covariance matrix."""
    scores, chi2 = [], []
    for template in learnt["table"][:, cells["index"]].transpose(0, 3, 2, 1).reshape(-1, ROWS, len(cells)):
        modes, residual = template[FIRST_MODE:], cells["value"] - template[MEAN]
        covariance = modes.T @ modes + np.diag(template[VARIANCE] + cells["variance"])
        scores.append(multivariate_normal.logpdf(residual, cov=covariance))
        chi2.append(residual @ np.linalg.solve(covariance, residual))
    return learnt["sharpness"] * np.array(scores) + learnt["log_prior"].ravel(), np.array(chi2)


def cells_of(curves):
    starts, cells = Shape(DES).measure_with_cells(curves)[1]
    return np.split(cells, starts[1:-1])


def test_cells_are_weighted_means_by_phase_and_band(curves):
    _, anchors = Shape(DES).measure(curves)
    for row, cells in enumerate(cells_of(curves)):
        points = curves.curve(row)
        index = (
            4 * np.searchsorted(PHASE_EDGES, points["mjd"] - anchors["mjd"][row], "right") + points["band"]
        )
        weights = (anchors["flux"][row] / points["flux_err"]) ** 2
        total = np.bincount(index, weights)
        sums = np.bincount(index, weights * points["flux"] / anchors["flux"][row])
        useful, found = np.flatnonzero(total > 0.5), np.sort(cells[cells["index"] >= FIRST_FLUX])
        assert (found["index"] - FIRST_FLUX).tolist() == useful.tolist()
        np.testing.assert_allclose(found["value"], sums[useful] / total[useful], rtol=1e-4)
        np.testing.assert_allclose(found["variance"], 1 / total[useful], rtol=1e-4)
        assert (REDSHIFT in cells["index"]) == (row % 2 == 0)


@pytest.mark.parametrize("blocks", [[1, 1], [2, 1, 2], [1] * 8, [1, 3, *[1] * 9]])
def test_matches_equal_dense_gaussian_likelihoods(curves, blocks):
    learnt, class_of = made_up(blocks), np.repeat(np.arange(len(blocks)), WIDTH * np.array(blocks))
    rows = SHAPE.bind(DES, learnt).compute(curves)[:, -len(blocks) - 1 :]
    for found, cells in zip(rows, cells_of(curves), strict=True):
        scores, chi2 = dense_scores(learnt, cells)
        odds = [
            logsumexp(scores[own == class_of]) - logsumexp(scores[own != class_of])
            for own in range(len(blocks))
        ]
        np.testing.assert_allclose(found, [*odds, softmax(scores) @ chi2 / len(cells)], atol=2e-3)


def test_an_empty_curve_matches_nothing(learnt):
    assert np.isnan(SHAPE.bind(DES, learnt).compute(curves_of([]))).all()


def test_the_training_gradient_equals_finite_differences(learnt, curves):
    curve, generative = curves.take(np.array([2])), 0.5
    (cells,) = cells_of(curve)
    templates = Templates(
        np.float32(learnt["table"]), np.float32(learnt["log_prior"]), learnt["class_starts"], 0.1
    )
    found = templates._replace(
        table=np.zeros_like(templates.table), log_prior=np.zeros_like(templates.log_prior)
    )
    scratch, zero = np.empty((4 * WORK_ROWS, WIDTH), np.float32), np.zeros(1, int)
    add_gradients(
        Shape(DES).measure_with_cells(curve)[1], zero + 1, zero, templates, generative, scratch, found
    )

    def objective(name, change):
        scores, _ = dense_scores(learnt | {name: learnt[name] + change}, cells)
        return (1 + generative) * logsumexp(scores[CLASS_OF == 1]) - logsumexp(scores)

    rng = np.random.default_rng(2)
    for name, gradient, parts in (
        ("table", found.table * 0.1, range(ROWS)),
        ("log_prior", found.log_prior, [0]),
    ):
        for part in parts:
            step = rng.normal(0, 1e-6, gradient.shape)
            if name == "table":
                step[:, :, np.arange(ROWS) != part] = 0
            slope = (objective(name, step) - objective(name, -step)) / 2
            assert (gradient * step).sum() == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize(
    "damage",
    [
        {"class_starts": np.array([0, 2, 3, 9])},
        {"class_starts": np.array([0, 2, 2, 4])},
        {"table": np.zeros((4, 5, ROWS, WIDTH))},
        {"classes": np.array(["a", "b"])},
        {"log_prior": np.zeros(3)},
        {"bands": np.array([11])},
    ],
)
def test_damaged_templates_are_refused(learnt, damage):
    with pytest.raises(InputError, match="damaged"):
        SHAPE.bind(DES, learnt | damage)

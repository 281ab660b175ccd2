"""A bundle that a user stored must give the same answers in every later release."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from broker.errors import BrokerError, InputError
from broker.scoring.bundle import load_model, save_model
from tests.synthetic import curves_of, point

GOLDEN = Path(__file__).with_name("golden")


def answers(folder):
    def curve(fall_days, n_points):
        days = np.arange(n_points) * 2.1 - 12
        flux = 2e5 * np.exp(-days / fall_days) / (1 + np.exp(-days / 3.3))
        return [
            point(60000 + day, value, 4000, n % 2)
            for n, (day, value) in enumerate(zip(days, flux, strict=True))
        ]

    curves = curves_of(curve(15, 5), curve(15, 25), curve(30, 25), curve(120, 50))
    curves.context["redshift"][2:] = 0.03
    scores = load_model(folder).score(curves)
    return np.column_stack([scores.probabilities, scores.novelty])


@pytest.mark.parametrize("name", ["bundle-1"])
def test_a_stored_bundle_answers_as_when_it_was_written(name):
    then = json.loads((GOLDEN / name / "answers.json").read_text())
    # Processors round differently, which can move a curve across a split.
    np.testing.assert_allclose(answers(GOLDEN / name), then, atol=0.01)


@pytest.mark.parametrize("key", ["features", "classes"])
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_manifest_whose_names_were_reordered_is_refused(tmp_path, key, saved_again):
    shutil.copytree(GOLDEN / "bundle-1", tmp_path, dirs_exist_ok=True)
    if saved_again:
        save_model(load_model(tmp_path), tmp_path)
        assert load_model(tmp_path).label == load_model(GOLDEN / "bundle-1").label
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest[key][:2] = manifest[key][1::-1]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=f"`{key}` are not those of the training"):
        load_model(tmp_path)


def test_a_full_disk_leaves_the_model_that_was_there(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    model = load_model(GOLDEN / "bundle-1")
    save_model(model, tmp_path)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(BrokerError, match="No space"):
        save_model(model.with_prior({model.classes[0]: 0.01}), tmp_path)
    assert load_model(tmp_path).label == model.label and len(list(tmp_path.iterdir())) == 2

import numpy as np
import polars as pl
import pytest

from broker.alerts.native import encode_native
from broker.core.photometry import DETECTION
from broker.core.settings import parse_settings
from broker.errors import InputError
from broker.files import LightCurves
from tests.training.made_up import labelled_set, write_data_folder
from training.data.datasets import load_plasticc, load_spcc, load_table, load_ztf
from training.data.splits import folds, hold_out, paper_split
from training.recipe import Recipe, load_recipe
from training.selection import in_demo, training_part


def test_spcc_and_plasticc_are_found_in_a_data_folder(tmp_path):
    write_data_folder(tmp_path)
    assert load_spcc(tmp_path).labels.tolist() == labelled_set().labels.tolist()
    folder = tmp_path / "plasticc"
    for path in (tmp_path, folder, folder / "plasticc_train_lightcurves.csv"):
        assert load_plasticc(path).counts.tolist() == [15] * 14
    with pytest.raises(InputError, match="no PLAsTiCC test set"):
        load_plasticc(tmp_path, test=True)


def test_classes_are_regrouped_by_class_or_type():
    labelled = labelled_set(sizes=[4, 3, 2])
    labelled = labelled._replace(facts=labelled.facts.with_columns(pl.col("type").replace("II", "IIn")))
    assert labelled.regroup({"rest": ["Ibc", "IIn"], "Ia": ["Ia"]}).counts.tolist() == [5, 4]
    assert labelled.regroup(["II", "Ia"]).counts.tolist() == [2, 4]
    with pytest.raises(InputError, match="more than one"):
        labelled.regroup({"a": ["II"], "b": ["IIn"]})


def test_labels_and_ids_may_be_numbers():
    recipe = parse_settings(
        {"name": "x", "survey": "des", "classes": [42, 90], "leave_out_ids": [1001]}, Recipe
    )
    labelled = labelled_set(("90", "42"), [3, 2]).regroup(recipe.groups())
    assert labelled.counts.tolist() == [2, 3] and training_part(recipe, labelled).size == 4


def test_splits_part_the_objects_and_keep_the_shares_of_the_classes():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [100, 50, 10]))
    parts = folds(labels, 5, seed=1)
    assert sorted(np.concatenate([test for _, test in parts])) == list(range(160))
    for train, test in [*parts, hold_out(labels, 0.2, seed=1)]:
        assert np.bincount(labels[test]).tolist() == [20, 10, 2] and sorted([*train, *test]) == list(
            range(160)
        )


def test_the_real_data_sets(data):
    spcc, plasticc, ztf = load_spcc(data), load_plasticc(data), load_ztf(data)
    assert spcc.counts.tolist() == [5088, 2801, 13430]
    assert spcc.object_ids[paper_split(spcc.labels)[2]][:5].astype(int).tolist() == [303, 873, 876, 903, 1485]
    assert (plasticc.size, in_demo(plasticc).sum()) == (7848, 155)
    # The truth serves augmentation, and is not what a model is given.
    np.testing.assert_allclose(
        plasticc.curves.context["redshift"], plasticc.facts["hostgal_photoz"], atol=1e-6
    )
    np.testing.assert_array_equal(plasticc.redshifts, plasticc.facts["true_z"])
    assert ztf.counts.tolist() == [1587, 332, 130, 46, 30] and (ztf.curves.points["kind"] == DETECTION).all()
    with_packets = pl.read_csv(data / "ztf_alerts/index.csv").drop_nulls("type")["objectId"]
    assert not set(training_part(load_recipe("ztf"), ztf).object_ids.astype(str)) & set(with_packets)


def test_labels_of_alerts_may_come_in_several_tables(tmp_path):
    labelled = labelled_set(sizes=[1, 1, 1])
    alerts = LightCurves(labelled.object_ids, labelled.curves, labelled.facts).whole_alerts()
    for folder in ("alerts", "labels"):
        (tmp_path / folder).mkdir()
    names = labelled.object_ids.astype(str)
    for name, label, packet in zip(names, "abc", encode_native(alerts, labelled.survey), strict=True):
        (tmp_path / f"alerts/{name}.avro").write_bytes(packet)
        (tmp_path / f"labels/{name}.csv").write_text(f"object_id,class,redshift\n{name},{label},0.1\n")
    read = load_table(tmp_path / "alerts", labelled.survey, tmp_path / "labels")
    assert [read.classes[label] for label in read.labels] == list("abc")

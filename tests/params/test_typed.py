"""Constructors are keyword-only and typed, and their parameters are `pyspark.ml` Params."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from pyspark import cloudpickle
from pyspark.ml.param import Param

import sparkimb
from sparkimb import (
    ADASYN,
    SMOTE,
    BorderlineSMOTE,
    CondensedNearestNeighbour,
    OneSidedSelection,
    SparkimbError,
)
from sparkimb.cli.commands.resample import Resample
from sparkimb.cli.main import JOBS
from sparkimb.params.typed import AT_LEAST_ONE, TypedParam, TypedParams
from sparkimb.sampling.registry import get_sampler_classes

SHARED_DEFAULTS = {
    "label_col": "label",
    "feature_cols": ["features"],
    "sampling_strategy": "auto",
    "scale": "auto",
    "search": "auto",
    "recall": 0.99,
    "on_missing": "error",
    "seed": 0,
    "id_col": None,
    "provenance_col": None,
    "stable_input": False,
    "max_broadcast_bytes": 64 * 2**20,
    "scratch": None,
}
PARAMS_CLASSES = JOBS + [
    member
    for name in sparkimb.__all__
    if isinstance(member := getattr(sparkimb, name), type) and issubclass(member, TypedParams)
]


@pytest.mark.parametrize("sampler", get_sampler_classes().values())
def test_every_sampler_is_public_and_has_the_shared_defaults(sampler):
    assert getattr(sparkimb, sampler.__name__) is sampler
    assert {name: sampler().getOrDefault(name) for name in SHARED_DEFAULTS} == SHARED_DEFAULTS
    assert not sampler().getOrDefault("categorical_cols")


@pytest.mark.parametrize("sampler", get_sampler_classes().values())
def test_every_param_is_a_documented_keyword_and_param(sampler):
    parameters = inspect.signature(sampler).parameters
    assert {p.kind for p in parameters.values()} == {inspect.Parameter.KEYWORD_ONLY}
    assert {param.name for param in sampler().params} == set(parameters)
    assert all(isinstance(param, Param) and param.doc for param in sampler().params)
    with pytest.raises(TypeError):
        sampler("label")


@pytest.mark.parametrize(
    ("sampler", "name", "default"),
    [
        (SMOTE, "k_neighbors", 5),
        (BorderlineSMOTE, "k_neighbors", 5),
        (BorderlineSMOTE, "m_neighbors", 10),
        (BorderlineSMOTE, "kind", "borderline-1"),
        (ADASYN, "n_neighbors", 5),
        (CondensedNearestNeighbour, "variant", "consistent"),
        (OneSidedSelection, "variant", "consistent"),
    ],
)
def test_method_defaults(sampler, name, default):
    assert sampler().getOrDefault(name) == default


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("k_neighbors", 0),
        ("k_neighbors", 2.5),
        ("k_neighbors", True),
        ("m_neighbors", "10"),
        ("kind", "borderline-3"),
        ("feature_cols", 3),
        ("feature_cols", ["amount", 3]),
        ("label_col", None),
        ("scale", "minmax"),
        ("search", "fast"),
        ("hash_family", "minhash"),
        ("recall", 0),
        ("recall", 1.01),
        ("recall", float("nan")),
        ("on_missing", "ignore"),
        ("stable_input", "yes"),
        ("max_broadcast_bytes", -1),
    ],
)
def test_a_bad_value_raises_at_once_and_is_quoted(name, value):
    with pytest.raises(SparkimbError, match=name) as error:
        BorderlineSMOTE(**{name: value})
    assert repr(value) in str(error.value)


def test_numpy_values_tuples_and_paths_become_plain_python(tmp_path):
    values = {
        "k_neighbors": np.int64(3),
        "feature_cols": ("a", "b"),
        "sampling_strategy": {np.int32(1): np.int64(9)},
        "scratch": tmp_path,
    }
    smote = SMOTE(**values)
    stored = [smote.getOrDefault(name) for name in values]
    assert repr(stored) == repr([3, ["a", "b"], {1: 9}, str(tmp_path)])


def test_a_tuned_copy_does_not_change_the_original():
    smote = SMOTE(seed=7)

    tuned = smote.copy({smote.k_neighbors: 2})

    assert (tuned.getOrDefault("k_neighbors"), tuned.getOrDefault("seed")) == (2, 7)
    assert smote.getOrDefault("k_neighbors") == 5
    assert SMOTE().getOrDefault("seed") == 0


def test_repr_shows_what_was_set():
    assert repr(SMOTE(seed=7).setParams(k_neighbors=3)) == "SMOTE(seed=7, k_neighbors=3)"


@pytest.mark.portable
@pytest.mark.parametrize("params_class", PARAMS_CLASSES)
def test_assignment_sets_and_checks_every_parameter(params_class):
    instance = params_class()

    for param in instance.params:
        with pytest.raises(SparkimbError, match=param.name):
            setattr(instance, param.name, object())
        assert not instance.isSet(param)

        setattr(instance, param.name, instance.getOrDefault(param))
        assert getattr(instance, param.name) is param
        assert instance.isSet(param)


@pytest.mark.portable
@pytest.mark.parametrize(
    "duplicate",
    [SMOTE.copy, copy.deepcopy, lambda smote: cloudpickle.loads(cloudpickle.dumps(smote))],
)
def test_an_assigned_value_is_copied_with_its_stage(duplicate):
    smote = SMOTE()
    smote.sampling_strategy = 0.2

    other = duplicate(smote)
    other.k_neighbors = 2

    assert repr(smote) == "SMOTE(sampling_strategy=0.2)"
    assert repr(other) == "SMOTE(sampling_strategy=0.2, k_neighbors=2)"
    assert other.copy({other.sampling_strategy: 0.5}).getOrDefault("sampling_strategy") == 0.5


@pytest.mark.parametrize("params_class", PARAMS_CLASSES)
def test_pickle_preserves_values_and_validation(params_class):
    original = params_class()
    original.setParams(**{param.name: param.default for param in original.params[::2]})

    restored = pickle.loads(pickle.dumps(original))

    assert repr(restored) == repr(original)
    assert restored.extractParamMap() == original.extractParamMap()
    for param in original.params:
        assert restored.getParam(param.name).constraint == param.constraint
        with pytest.raises(SparkimbError, match=param.name):
            restored.getParam(param.name).typeConverter(object())


def test_cloudpickle_copies_a_class_that_cannot_be_imported():
    class LocalStage(TypedParams):
        row_count: TypedParam[int] = TypedParam(default=1, doc="Rows.", constraint=AT_LEAST_ONE)

    data = cloudpickle.dumps(LocalStage(row_count=3))
    del LocalStage.row_count  # In this process, cloudpickle restores into the original class.

    assert repr(pickle.loads(data)) == "LocalStage(row_count=3)"


def test_another_stages_param_is_not_a_value():
    smote = SMOTE()
    with pytest.raises(SparkimbError, match="seed must be an integer, not Param"):
        smote.seed = SMOTE(seed=7).seed


def test_one_invalid_value_leaves_every_parameter_unchanged():
    smote = SMOTE()
    with pytest.raises(SparkimbError, match="k_neighbors"):
        smote.setParams(seed=7, k_neighbors=0)
    assert repr(smote) == "SMOTE()"


@pytest.mark.portable
@pytest.mark.parametrize("params_class", PARAMS_CLASSES)
def test_no_mutable_default_is_shared(params_class):
    first = params_class()
    instances = [first, first.copy(), first._copyValues(params_class()), params_class()]
    signature = inspect.signature(params_class)

    for name, param in params_class.get_typed_params().items():
        values = [param.default, signature.parameters[name].default]
        values += [instance.getOrDefault(name) for instance in instances]
        assert values == [param.default] * len(values)
        if not isinstance(param.default, str | int | float | None):
            assert len(set(map(id, values))) == len(values), name


def test_a_callers_containers_are_not_shared():
    feature_cols, counts, steps = ["a"], {1: 5}, [{"method": "smote", "feature_cols": ["a"]}]
    smote, job = SMOTE(feature_cols=feature_cols), Resample(steps=steps)
    smote.sampling_strategy = counts

    feature_cols.append("b")
    counts[2] = 6
    steps[0]["feature_cols"].append("b")
    smote.copy().getOrDefault("feature_cols").append("c")

    assert repr(smote) == "SMOTE(feature_cols=['a'], sampling_strategy={1: 5})"
    assert job.getOrDefault("steps") == [{"method": "smote", "feature_cols": ["a"]}]

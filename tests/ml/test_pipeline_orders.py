"""Seeded random pipelines raise with a valid order, or match a reference implementation."""

import random
import re
from collections import Counter

import numpy as np
import pytest
from pyspark.ml.feature import (
    Imputer,
    OneHotEncoder,
    SQLTransformer,
    StandardScaler,
    StringIndexer,
    VectorAssembler,
)
from pyspark.sql import functions as F

from sparkimb import (
    Calibrator,
    ClassWeighter,
    Pipeline,
    PriorCorrection,
    SparkimbError,
    ThresholdTuner,
    stratified_split,
)
from sparkimb.ml.stage_order import validate_stages
from sparkimb.sampling.cleaning import CleaningSampler
from sparkimb.sampling.registry import get_sampler_classes
from tests.ml.support import RecordingClassifier, collect_probabilities, sum_class_weights

SAMPLERS = list(get_sampler_classes().values())
#: One of each type, because a fit takes seconds. The order check covers every sampler.
FITTED_SAMPLERS = [
    get_sampler_classes()[name] for name in ("smote", "random_under_sampler", "tomek_links")
]
SYNTHESIZING = {"smote", "borderline_smote", "adasyn", "kmeans_smote", "smote_enn", "smote_tomek"}
SCHEMA = "id long, x double, country string, kind string, weight double, is_validation boolean"
INPUT_COLS = [field.split()[0] for field in SCHEMA.split(", ")]


def make_stages(generator, sampler_class, tuning_rate=0.5):
    """Return the stages by their names in an error message, and each required (before, after)."""
    sampler, classifier = sampler_class.__name__, "RecordingClassifier"
    label_indexer, country_indexer = "StringIndexer(label)", "StringIndexer(country_index)"
    stages = {
        label_indexer: StringIndexer(
            inputCol="kind", outputCol="label", handleInvalid=generator.choice(["error", "keep"])
        ),
        country_indexer: StringIndexer(inputCol="country", outputCol="country_index"),
    }
    precedences = [
        (label_indexer, classifier),
        (sampler, classifier),
        ("VectorAssembler", classifier),
    ]
    number, category, number_writer, category_writer = "x", "country_index", None, country_indexer
    if generator.random() < 0.5:
        number, number_writer = "y", generator.choice(["Imputer", "SQLTransformer"])
        stages[number_writer] = (
            Imputer(inputCol="x", outputCol="y")
            if number_writer == "Imputer"
            else SQLTransformer(statement="SELECT *, ln(1 + abs(x)) AS y FROM __THIS__")
        )
        precedences.append((number_writer, "VectorAssembler"))
    if generator.random() < 0.5:
        category, category_writer = "country_vector", "OneHotEncoder"
        stages[category_writer] = OneHotEncoder(inputCol="country_index", outputCol=category)
        precedences.append((country_indexer, category_writer))
    precedences.append((category_writer, "VectorAssembler"))
    vector, vector_writer = "features", "VectorAssembler"
    if generator.random() < 0.5:
        vector, vector_writer = "assembled", "StandardScaler"
        stages[vector_writer] = StandardScaler(inputCol=vector, outputCol="features")
        precedences += [("VectorAssembler", vector_writer), (vector_writer, classifier)]
    stages["VectorAssembler"] = VectorAssembler(inputCols=[number, category], outputCol=vector)

    label_col = generator.choice(["kind", "label"])
    feature_cols = generator.choice([["x", "country"], ["features"]])
    stages[sampler] = sampler_class(label_col=label_col, feature_cols=feature_cols, id_col="id")
    if label_col == "label":
        precedences.append((label_indexer, sampler))
    if feature_cols == ["features"] and stages[sampler].needs_features():
        precedences.append((vector_writer, sampler))
    elif sampler_class.method in SYNTHESIZING:
        precedences += [(sampler, number_writer or "VectorAssembler"), (sampler, country_indexer)]

    stages[classifier] = RecordingClassifier(
        slope=0.5, weightCol="weight", validationIndicatorCol="is_validation"
    )
    if generator.random() < 0.3:
        stages["ClassWeighter"] = ClassWeighter(label_col="kind", multiply=True)
        precedences.append(("ClassWeighter", classifier))
        if not issubclass(sampler_class, CleaningSampler):
            precedences.append((sampler, "ClassWeighter"))
    stages["PriorCorrection"], previous = PriorCorrection(), "PriorCorrection"
    precedences.append((classifier, previous))
    for stage in (Calibrator(), ThresholdTuner()):
        if generator.random() < tuning_rate:
            stages[type(stage).__name__] = stage
            precedences.append((previous, type(stage).__name__))
            previous = type(stage).__name__
    return stages, precedences


def satisfies_precedences(order, precedences):
    return all(order.index(before) < order.index(after) for before, after in precedences)


def parse_order(error):
    return re.search(r"Order the stages as \[(.*)\]\.$", str(error))[1].split(", ")


def test_only_valid_orders_are_accepted_and_the_error_suggests_a_valid_one(spark):
    generator, outcomes = random.Random(0), Counter()
    for sampler_class in SAMPLERS * 2:
        stages, precedences = make_stages(generator, sampler_class)
        order = generator.sample(list(stages), len(stages))
        for _ in range(12):
            try:
                validate_stages([stages[name] for name in order], INPUT_COLS)
            except SparkimbError as error:
                assert not satisfies_precedences(order, precedences), order
                order = parse_order(error)
                validate_stages([stages[name] for name in order], INPUT_COLS)
                outcomes["rejected"] += 1
            else:
                outcomes["accepted"] += 1
            assert sorted(order) == sorted(stages)
            assert satisfies_precedences(order, precedences), order
            # Moving one stage of a valid order gives both valid and nearly valid orders.
            order.insert(
                generator.randrange(len(order)), order.pop(generator.randrange(len(order)))
            )
    assert min(outcomes["accepted"], outcomes["rejected"]) > 50


@pytest.fixture(scope="module")
def labeled_df(spark):
    """'fraud' is a quarter of the rows. It sorts first, so a tie would make it the label 0."""
    generator = np.random.default_rng(0)
    rows = [
        (
            index,
            generator.normal(2.5 * (index % 4 == 0)),
            "AB"[index % 3 == 0],
            "ok" if index % 4 else "fraud",
            float(generator.integers(1, 4) * (3 if index % 4 else 1)),
            index % 5 == 0,
        )
        for index in range(100)
    ]
    return spark.createDataFrame(rows, SCHEMA).coalesce(1).localCheckpoint()


def score_without_pipeline(labeled_df, stages):
    """Return the classifier's rows, and the scored table, without using Pipeline."""
    training, validation = labeled_df.where("NOT is_validation"), labeled_df.where("is_validation")
    held_out = None
    if any(isinstance(stage, Calibrator | ThresholdTuner) for stage in stages):
        training, held_out = stratified_split(training, [0.8, 0.2], label_col="kind")
    population = training.withColumn("label", F.expr("int(kind = 'fraud')")).collect()
    scored, classifier_rows = labeled_df, []
    for stage in stages:
        if isinstance(stage, tuple(SAMPLERS)):
            training = stage.transform(training).coalesce(1).localCheckpoint()
            continue
        if isinstance(stage, ClassWeighter):
            training = stage.fit(training).transform(training)
            continue
        if isinstance(stage, StringIndexer):
            model = stage.copy({stage.handleInvalid: "error"}).fit(labeled_df)
        elif isinstance(stage, PriorCorrection):
            resampled = [row for row in classifier_rows if not row.is_validation]
            original, trained = (
                dict(enumerate(sum_class_weights(rows, "weight")))
                for rows in (population, resampled)
            )
            model = PriorCorrection(original_shares=original, training_shares=trained).fit(scored)
        elif isinstance(stage, Calibrator | ThresholdTuner):
            model = type(stage)(weight_col="weight").fit(held_out)
        else:
            model = stage.fit(training.union(validation)) if hasattr(stage, "fit") else stage
        if isinstance(stage, RecordingClassifier):
            classifier_rows = stage.fits[-1]
        if not classifier_rows:
            training, validation = model.transform(training), model.transform(validation)
        scored, held_out = model.transform(scored), held_out and model.transform(held_out)
    return classifier_rows, scored


def to_matrix(rows):
    values = [(row.label, row.weight, row.is_validation, *row.features.toArray()) for row in rows]
    return np.array(sorted(values, key=lambda value: np.round(value, 6).tolist()))


@pytest.mark.filterwarnings("ignore::sparkimb.SparkimbWarning")
@pytest.mark.parametrize(
    "sampler_class", FITTED_SAMPLERS, ids=lambda sampler_class: sampler_class.method
)
def test_a_fitted_pipeline_matches_the_same_stages_applied_individually(labeled_df, sampler_class):
    generator = random.Random(sampler_class.method)
    stages, _ = make_stages(generator, sampler_class, tuning_rate=0.3)
    order = generator.sample(list(stages), len(stages))
    with pytest.raises(SparkimbError) as error_info:
        Pipeline(stages=[stages[name] for name in order]).fit(labeled_df)
    ordered = [stages[name] for name in parse_order(error_info.value)]

    scored = Pipeline(stages=ordered).fit(labeled_df).transform(labeled_df)

    (rows,) = stages["RecordingClassifier"].fits
    assert {(row.kind, row.label) for row in rows} == {("ok", 0), ("fraud", 1)}
    flagged = [row[: len(INPUT_COLS)] for row in rows if row.is_validation]
    assert sorted(flagged) == sorted(map(tuple, labeled_df.where("is_validation").collect()))
    expected_rows, expected = score_without_pipeline(labeled_df, ordered)
    assert to_matrix(rows) == pytest.approx(to_matrix(expected_rows))
    assert collect_probabilities(scored) == pytest.approx(collect_probabilities(expected))
    if "ThresholdTuner" in stages:
        predictions = [sorted(df.select("id", "prediction").collect()) for df in (scored, expected)]
        assert predictions[0] == predictions[1]

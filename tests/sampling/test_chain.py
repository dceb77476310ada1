"""`SamplerChain` and the two combined samplers."""

from collections import Counter

import numpy as np
import pytest
from chispa import assert_df_equality
from imblearn import under_sampling
from pyspark.ml import Estimator, PipelineModel
from pyspark.ml.classification import LogisticRegression

from sparkimb import (
    SMOTE,
    SMOTEENN,
    BorderlineSMOTE,
    EditedNearestNeighbours,
    Pipeline,
    RandomOverSampler,
    RandomUnderSampler,
    SamplerChain,
    SMOTETomek,
    SparkimbError,
    SparkimbWarning,
    TomekLinks,
    compare,
)
from tests.cli.test_arguments import parse_job
from tests.sampling.support import (
    PROVENANCE_PARAMS,
    TIE_FREE,
    SyntheticDataset,
    make_1d_dataframe,
    run_sampler,
    to_multiset,
)


@pytest.fixture(scope="module")
def df(spark):
    return TIE_FREE.to_dataframe(spark)


def get_step_params(sampler, *names):
    return [(type(step), *map(step.getOrDefault, names)) for step in sampler._resolve_steps()]


@pytest.mark.parametrize(
    ("sampler", "cleaner"),
    [(SMOTETomek, under_sampling.TomekLinks), (SMOTEENN, under_sampling.EditedNearestNeighbours)],
)
def test_combined_sampler_matches_imbalanced_learn_cleaning_of_smote_output(df, sampler, cleaner):
    params = {"k_neighbors": 3, "sampling_strategy": 0.8, "seed": 5}
    oversampled = run_sampler(SMOTE, df, **params).rows
    reference = cleaner(sampling_strategy="all")
    reference.fit_resample(
        np.array([row.features for row in oversampled]), [row.label for row in oversampled]
    )

    outcome = run_sampler(sampler, df, **params)

    assert to_multiset(outcome.rows) == to_multiset(
        oversampled[i] for i in reference.sample_indices_
    )
    assert all(outcome.report.after[c] < n for c, n in outcome.report.steps[0].after.items())


@pytest.mark.portable
def test_provenance_ids_and_weights_span_the_steps(df):
    steps = [
        RandomUnderSampler(sampling_strategy={0: 80}),
        SMOTE(sampling_strategy={2: 50}),
        RandomOverSampler(sampling_strategy={2: 100}),
    ]
    outcome = run_sampler(SamplerChain, df, steps=steps, weight_col="w", **PROVENANCE_PARAMS)

    assert outcome.data.columns == [*df.columns, "origin", "w"]
    report = outcome.report
    assert (report.before, report.after) == ({0: 90, 1: 40, 2: 25}, {0: 80, 1: 40, 2: 100})
    assert (report.search, report.recall, report.copied_cols) == ("exact", 1.0, ["features"])
    assert "Step 2, SMOTE: 145 rows to 170" in str(report)
    assert report.to_dict()["steps"][0]["after"] == {0: 80, 1: 40, 2: 25}
    assert {(row.label, row.w) for row in outcome.rows} == {(0, 90 / 80), (1, 1), (2, 0.25)}
    assert all(row.origin.is_new is (row.id is None) for row in outcome.rows)
    # Each row of class 2 is the origin of one SMOTE row, a duplicate of that row, and a duplicate
    # of itself.
    assert outcome.base_sample_counts == dict.fromkeys(range(130, 155), 3)
    assert sum(row.origin.neighbor_id is not None for row in outcome.synthetic_rows) == 25


@pytest.mark.parametrize("minority", [0, 1])
def test_cleaning_after_balancing_keeps_the_original_minority_class(spark, minority):
    df = make_1d_dataframe(spark, {1 - minority: [0, 1, 2.5, 10], minority: [10.1, 20]})

    chain = SamplerChain(steps=["smote", "tomek"], feature_cols=["x"], id_col="id")
    with pytest.warns(SparkimbWarning, match="only 1 neighbors"):
        originals = chain.transform(df).where("id IS NOT NULL")

    assert_df_equality(originals, df.where("x != 10"), ignore_row_order=True, ignore_nullable=True)


def test_repeated_step_generates_different_rows(df):
    steps = [SMOTE(sampling_strategy={2: 100}, k_neighbors=1), SMOTE(sampling_strategy={2: 200})]
    outcome = run_sampler(SamplerChain, df, steps=steps, **PROVENANCE_PARAMS)
    assert len({row.origin.u for row in outcome.synthetic_rows}) == 175


def test_a_class_that_a_step_removes_is_reported_as_empty(df):
    steps = [RandomUnderSampler(sampling_strategy={1: 0}), "random_over"]
    outcome = run_sampler(SamplerChain, df, steps=steps, weight_col="w")
    assert outcome.report.after == {0: 90, 1: 0, 2: 90}
    assert {(row.label, row.w) for row in outcome.rows} == {(0, 1), (2, 25 / 90)}


def test_scratch_retains_only_the_output_and_is_empty_after_a_failure(df, tmp_path):
    steps = ["random_under_sampler", RandomOverSampler(sampling_strategy={0: 30})]
    result = SamplerChain(steps=steps, scratch=tmp_path).resample(df)
    assert len(list(tmp_path.iterdir())) == 1
    assert result.data.count() == 80
    result.release()
    assert not list(tmp_path.iterdir())

    steps[1] = RandomOverSampler(sampling_strategy={9: 30})
    with pytest.raises(SparkimbError, match="label 9"):
        SamplerChain(steps=steps, scratch=tmp_path).resample(df)
    assert not list(tmp_path.iterdir())


def test_a_saved_chain_resamples_in_a_pipeline(df, tmp_path):
    class LabelCounter(Estimator):
        def _fit(self, rows):
            self.counts = Counter(row.label for row in rows.collect())
            return PipelineModel([])

    chain = SamplerChain(steps=[RandomUnderSampler(sampling_strategy={0: 50}), "ros"], seed=3)
    chain.save(str(tmp_path / "chain"))
    loaded, label_counter = SamplerChain.load(tmp_path / "chain"), LabelCounter()
    model = Pipeline(stages=[loaded, label_counter]).fit(df)

    assert repr(loaded) == repr(chain)
    assert label_counter.counts == {0: 50, 1: 50, 2: 50}
    assert model.transform(df).count() == 155


@pytest.mark.portable
def test_query_plan_stays_bounded_when_stable_input_samplers_are_nested(df, capsys):
    def count_joins(frame):
        frame.explain()
        return capsys.readouterr().out.count("Join ")

    stable, checkpointed, join_counts = df, df, []
    for target in range(30, 55, 5):
        stable = SMOTE(sampling_strategy={2: target}, stable_input=True).transform(stable)
        checkpointed = SMOTE(sampling_strategy={2: target}).transform(checkpointed)
        join_counts.append(count_joins(stable))

    # Each join is a Spark job at every read of the table.
    assert 1 <= max(join_counts) <= 3
    assert to_multiset(stable.collect()) == to_multiset(checkpointed.collect())


def test_compare_accepts_a_chain(spark):
    chain = SamplerChain(steps=[RandomUnderSampler(sampling_strategy=0.5), "smote"])
    rows = SyntheticDataset().to_dataframe(spark)
    comparison = compare(rows, LogisticRegression(maxIter=1), samplers=[chain], n_folds=2)
    assert "chain" in str(comparison)


def test_shared_params_propagate_to_steps_that_do_not_set_them():
    tomek = TomekLinks(seed=1)
    chain = SamplerChain(steps=[tomek, "smote_enn"], seed=7, label_col="y", sampling_strategy=0.5)
    assert get_step_params(chain, "seed", "label_col", "sampling_strategy") == [
        (TomekLinks, 1, "y", "auto"),
        (SMOTE, 7, "y", 0.5),
        (EditedNearestNeighbours, 7, "y", "all"),
    ]
    assert not tomek.isSet("label_col")
    tuned = chain.copy({tomek.seed: 2})
    assert get_step_params(tuned, "seed")[0] == (TomekLinks, 2)


def test_combined_sampler_accepts_step_instances():
    sampler = SMOTETomek(smote=BorderlineSMOTE(), tomek=TomekLinks(), sampling_strategy=0.5)
    assert get_step_params(sampler, "sampling_strategy") == [
        (BorderlineSMOTE, 0.5),
        (TomekLinks, "auto"),
    ]


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (SamplerChain(), "steps is empty"),
        (SamplerChain(steps=["smote", "tomec"]), "no method 'tomec'"),
        (SamplerChain(steps=[SMOTE(label_col="y")]), "Set label_col on SamplerChain only"),
        (SamplerChain(steps=[SMOTE(weight_col="w")]), "Set weight_col on SamplerChain only"),
        (SamplerChain(steps=["smote", TomekLinks(sampling_strategy=0.5)]), "TomekLinks cannot"),
        (SMOTEENN(smote=SMOTE(k_neighbors=2), k_neighbors=3), "k_neighbors=2"),
    ],
)
def test_invalid_chain_raises_before_reading_the_input(sampler, message):
    with pytest.raises(SparkimbError, match=message):
        sampler.resample(None)


def test_flags_configure_a_chain_or_a_combined_sampler():
    _, chain = parse_job("--steps", "smote,enn", "--k-neighbors", "2", "--seed", "4")
    assert get_step_params(chain, "seed") == [(SMOTE, 4), (EditedNearestNeighbours, 4)]
    assert chain._resolve_steps()[0].getOrDefault("k_neighbors") == 2

    _, combined = parse_job("--method", "smote-enn", "--n-neighbors", "5", "--kind-sel", "mode")
    assert list(map(combined._resolve_steps()[1].getOrDefault, ["n_neighbors", "kind_sel"])) == [
        5,
        "mode",
    ]


def test_a_job_file_lists_steps_as_tables(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text(
        'seed = 2\n[[steps]]\nmethod = "smote"\nsampling_strategy = {1 = 9}\n'
        '[[steps]]\nmethod = "tomek"\nseed = 3\n'
    )
    _, chain = parse_job("--config", str(path))
    assert get_step_params(chain, "seed", "sampling_strategy") == [
        (SMOTE, 2, {"1": 9}),
        (TomekLinks, 3, "auto"),
    ]
    assert type(parse_job("--config", str(path), "--method", "smote")[1]) is SMOTE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[steps]]\nseed = 1", "names no method"),
        ('[[steps]]\nmethod = "tomek"\nk_neighbors = 3', "TomekLinks has no parameter"),
        ('[[steps]]\nmethod = "tomek"\noutput = "x"', "Move it above"),
        ('k_neighbors = 3\nsteps = ["tomek"]', "no parameter 'k_neighbors'"),
        ('method = "smote"\nsteps = ["tomek"]', "not both"),
    ],
)
def test_invalid_job_file_raises(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(SparkimbError, match=message):
        parse_job("--config", str(tmp_path / "job.toml"))

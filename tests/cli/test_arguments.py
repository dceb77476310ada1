import argparse
from pathlib import Path

import pytest

from sparkimb import SMOTE, CondensedNearestNeighbour, OneSidedSelection, TomekLinks
from sparkimb.cli.arguments import add_flags, format_flag, list_flag_params, load_config
from sparkimb.cli.commands.resample import Resample, get_sampler_class
from sparkimb.sampling.registry import get_sampler_classes

JOB_FILES = [
    Path(__file__).parents[2] / "conf" / name for name in ("smote.toml", "tomek.toml", "chain.toml")
]


def parse_job(*arguments):
    parser = argparse.ArgumentParser()
    add_flags(parser, Resample)
    job, overrides = load_config(parser.parse_args(arguments), Resample)
    return job, job.build_sampler(overrides)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("sampling_strategy", "not minority", "not minority"),
        ("sampling_strategy", "0.5", 0.5),
        ("sampling_strategy", "1=500,<=50K=900", {"1": 500, "<=50K": 900}),
        ("sampling_strategy", '{"a,b": 5}', {"a,b": 5}),
        ("feature_cols", "x", ["x"]),
        ("feature_cols", 'a b, 7,"c,d",e=f', ["a b", "7", "c,d", "e=f"]),
        ("feature_cols", "[kg]", ["[kg]"]),
        ("label_col", "007", "007"),
        ("k_neighbors", "3", 3),
        ("search", "lsh", "lsh"),
    ],
)
def test_flag_is_parsed_as_its_parameter_type(name, text, expected):
    _, sampler = parse_job(format_flag(name), text)

    assert sampler.getOrDefault(name) == expected


@pytest.mark.parametrize(("text", "labels"), [("0,", ["0"]), ("[0, true]", ["0", "true"])])
def test_labels_are_passed_on_as_text(text, labels):
    _, sampler = parse_job("--method", "tomek", "--sampling-strategy", text)

    assert sampler.getOrDefault("sampling_strategy") == labels


def test_flags_override_the_job_file(working_directory):
    Path("job.toml").write_text(
        'seed = 1\nk_neighbors = 2\noverwrite = true\nfeature_cols = ["a"]\ninput = "x"\n'
        'sampling_strategy = { 1 = 20 }\nspark_conf = { "spark.ui.enabled" = false }'
    )

    job, sampler = parse_job(
        *["--config", "job.toml", "--seed", "0", "--no-overwrite"],
        *["--exclude-cols", "b", "--input-table", "t"],
    )

    assert (sampler.getOrDefault("seed"), sampler.getOrDefault("k_neighbors")) == (0, 2)
    assert sampler.getOrDefault("sampling_strategy") == {"1": 20}
    assert not sampler.isSet("feature_cols")
    assert (job.get_value(job.overwrite), job.get_value(job.input)) == (False, None)
    assert job.get_value(job.spark_conf) == {"spark.ui.enabled": "false"}


@pytest.mark.parametrize(
    ("name", "sampler"),
    [
        ("SMOTE", SMOTE),
        ("tomek-links", TomekLinks),
        ("cnn", CondensedNearestNeighbour),
        ("OneSidedSelection", OneSidedSelection),
    ],
)
def test_method_is_resolved_from_its_aliases(name, sampler):
    assert get_sampler_class(name) is sampler


def test_help_lists_every_method_and_setting(sparkimb):
    words = sparkimb("resample", "--help").out.replace(",", " ").replace(".", " ").split()

    for method, sampler in get_sampler_classes().items():
        assert {method, *map(format_flag, list_flag_params(sampler))} <= set(words)


def test_no_job_parameter_shadows_a_sampler_parameter():
    for sampler in get_sampler_classes().values():
        assert not sampler.get_typed_params().keys() & {"config", *Resample.get_typed_params()}


@pytest.mark.parametrize("path", JOB_FILES, ids=lambda path: path.name)
def test_job_files_are_valid(path):
    _, sampler = parse_job("--config", str(path))

    assert sampler.getOrDefault("label_col") == "very_late"


@pytest.mark.parametrize(
    ("arguments", "job_file", "message"),
    [
        ("--method smoat", "", "Did you mean 'smote'?"),
        ("--method tomek --k-neighbors 3", "", "TomekLinks has no parameter 'k_neighbors'"),
        ("--k-neighbors many", "", "k_neighbors must be an integer, not 'many'"),
        ("--k 3", "", "unknown arguments: --k 3"),
        ("--feature-cols a --exclude-cols b", "", "--feature-cols or --exclude-cols, not both"),
        ("--config absent.toml", "", "Cannot read the job file absent.toml"),
        ("", "k_neighbours = 3", "unknown key 'k_neighbours'. Did you mean 'k_neighbors'?"),
        ("", 'seed = "7"', "seed must be an integer, not '7'"),
        ("", 'overwrite = "no"', "overwrite must be true or false"),
        ("", "seed =", "not valid TOML"),
        ("", "feature_cols = 3", "feature_cols must be a list whose every item is a string"),
        ("", "[smote]\nk_neighbors = 3", "unknown key 'smote'"),
        ("", 'encoding = "ansi-ish"', "encoding must be the name of a text encoding"),
        ("--sep ;;", "", "sep must be one character or 'tab'"),
        ("--sep ;", "", "--sep is for CSV, and in.parquet is not read as CSV"),
    ],
)
def test_bad_setting_prints_one_error_line(
    sparkimb, working_directory, arguments, job_file, message
):
    Path("job.toml").write_text(f'input = "in.parquet"\noutput = "out"\n{job_file}')

    assert message in sparkimb("resample", "--config", "job.toml", *arguments.split()).error


def test_output_is_required(sparkimb):
    assert "--output PATH" in sparkimb("resample", "--input", "in.parquet").error


def test_job_file_may_have_a_byte_order_mark_and_windows_line_ends(working_directory):
    Path("job.toml").write_bytes(
        '\ufefflabel_col = "é"\r\nnull_value = ["N/A", "-999"]\r\n'.encode()
    )

    job, sampler = parse_job("--config", "job.toml")

    assert sampler.getOrDefault("label_col") == "é"
    assert job.get_value(job.null_value) == ["N/A", "-999"]


def test_job_file_in_another_encoding_is_rejected(sparkimb, working_directory):
    Path("job.toml").write_text("seed = 1", encoding="utf-16")

    assert "is not UTF-8 text" in sparkimb("resample", "--config", "job.toml").error

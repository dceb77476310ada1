"""Every secret here is fake, and no scheme or driver exists that could reach a host."""

from pathlib import Path

import pytest

from sparkimb.io.credentials import Credentials, mask_credentials
from tests.cli.support import run_python

SECRET = "zebra7Quilt"


@pytest.mark.parametrize(
    "text",
    [
        "s3a://id:{}@bucket/a",
        "https://{}@host/a",
        "abfss://box@account/a?sv=1&sig={}&se=2",
        "jdbc:x://host:1/db;user=me;Password={};ssl=true",
        "jdbc:oracle:thin:me/{}@host",
        "sc://host:443/;token={}",
        "--conf spark.hadoop.fs.azure.account.key.name={} next",
    ],
)
def test_only_the_credential_is_masked(text):
    assert mask_credentials(text.format(SECRET)) == text.format("***")


@pytest.mark.parametrize(
    "text", ["hdfs://host:8020/a@b", "lake/key=5/token=a", "monkey=1 signal=2"]
)
def test_other_text_is_unchanged(text):
    assert mask_credentials(text) == text


def test_known_secret_is_masked_in_any_context():
    options = {"sfPassword": "a/b c d", "pwd": "ab", "url": f"x://me:{SECRET}@y", "user": "me"}

    text = Credentials({"input_options": options}).mask(f"me: a/b c d, a%2Fb%20c%20d, ab, {SECRET}")

    assert text == "me: ***, ***, ***, ***"


@pytest.mark.parametrize("verbose", [[], ["--verbose"]])
@pytest.mark.parametrize(
    "arguments",
    [
        "--input nofs://me:{0}@host/in",
        "--input-format jdbc --input-options url=jdbc:none:db;password={0},dbtable=t",
        "--input in.parquet --input-options password={0},mergeSchema={0}",
        "--input in.parquet --input-options password=a,{0}",
        "--input in.parquet --input-option password={0}",
        "--input in.parquet --password {0}",
        "--input in.parquet --spark-conf my.token={0},spark.sql.shuffle.partitions={0}",
    ],
)
def test_failure_shows_no_secret(resample, arguments, verbose):
    run = resample(*arguments.format(SECRET).split(), *verbose, input=None)

    assert run.status != 0 and run.err
    assert SECRET not in run.out + run.err


def test_report_and_the_job_descriptions_show_no_secret(
    resample, spark, working_directory, monkeypatch
):
    descriptions = []
    monkeypatch.setattr(spark.sparkContext, "setJobDescription", descriptions.append)

    run = resample("--report", "r.html", input=f"file://me:{SECRET}@{working_directory}/in.parquet")

    for text in (run.err, Path("r.html").read_text(), " ".join(descriptions)):
        assert "me:***@" in text and SECRET not in text


def test_sparks_own_log_shows_no_secret(working_directory):
    path_flags = ["--input", f"nofs://me:{SECRET}@host/in", "--output", "out"]
    # The JVM logs its system properties.
    java_options = f"-XshowSettings:properties -Dmy.url=nofs://me:{SECRET}@host"
    spark_conf = ["--spark-conf", f"spark.driver.extraJavaOptions={java_options}"]

    run = run_python("-m", "sparkimb", "resample", *path_flags, *spark_conf, "--verbose")

    assert "my.url = nofs://me:***@host" in run.stderr
    assert SECRET not in run.stdout + run.stderr

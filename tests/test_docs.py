"""The examples in the docs run.

The tutorial assumes nothing. Any other page may assume `spark`, `sampler`, `assembler`,
`classifier`, a fitted `model`, `predictions`, an `output_directory`, and the tables `df`, `train`
and `test` of COLUMNS.
"""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from matplotlib import pyplot
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql.utils import is_remote

from sparkimb import Comparer, RandomUnderSampler
from sparkimb.cli.arguments import instantiate, load_config
from sparkimb.cli.commands.resample import Resample
from sparkimb.cli.main import main, parse_arguments

COLUMNS = (
    "id long, customer long, day long, amount double, age long, country string, "
    "is_fraud long, label long"
)
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
JOB_FILES = sorted((ROOT / "conf").glob("*.toml"))


def extract_code_blocks(page, language):
    """Return each block, padded with newlines so that tracebacks give the page's line numbers."""
    text = page.read_text()
    matches = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in matches]


def extract_commands():
    """Yield the argv of each `sparkimb JOB`, `python -m sparkimb JOB` and `jobs/JOB.py`."""
    for page in PAGES:
        for line in "\n".join(extract_code_blocks(page, "sh")).replace("\\\n", " ").splitlines():
            start = re.search(r"(?:^|bin/|-m )sparkimb (\S+)|jobs/(\w+)\.py", line)
            if start:
                flags = shlex.split(line[start.end() :].split(" | ")[0], comments=True)
                yield pytest.param([start[1] or start[2], *flags], id=page.name)


@pytest.fixture
def output_directory(spark, tmp_path, monkeypatch):
    if is_remote():
        pytest.skip("under Spark Connect, relative paths are the server's")
    monkeypatch.chdir(tmp_path)
    # Each fold and each iteration is a round of Spark jobs.
    monkeypatch.setattr(Comparer.n_folds, "default", 2)
    fit = LogisticRegression._fit
    monkeypatch.setattr(LogisticRegression, "_fit", lambda self, df: fit(self.setMaxIter(1), df))
    yield tmp_path
    pyplot.close("all")


@pytest.fixture(scope="module")
def page_namespace(spark):
    random = np.random.default_rng(0)
    fraud = [int(i % 5 == 0) for i in range(300)]
    rows = [
        (i, i // 3, i % 2, random.normal(50 + 30 * y, 10), 20 + i % 47, "ABC"[i % 3], y, y)
        for i, y in enumerate(fraud)
    ]
    df = spark.createDataFrame(rows, COLUMNS).coalesce(1).localCheckpoint()
    train, test = df.where("id < 240"), df.where("id >= 240")
    assembler = VectorAssembler(inputCols=["amount", "age"], outputCol="features")
    classifier = LogisticRegression(maxIter=3)
    model = Pipeline(stages=[assembler, classifier]).fit(train)
    return {
        **{"spark": spark, "df": df, "train": train, "test": test},
        **{"sampler": RandomUnderSampler(), "assembler": assembler, "classifier": classifier},
        **{"model": model, "predictions": model.transform(test)},
    }


@pytest.fixture(scope="module")
def flights_sample():
    flights = runpy.run_path(str(ROOT / "examples" / "flights.py"))["load_flights"]()
    return flights.take(np.arange(0, len(flights), 500))


def run_python_blocks(page, namespace):
    for block in extract_code_blocks(page, "python"):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.filterwarnings("error::sparkimb.SparkimbWarning")
def test_the_tutorial_runs_in_an_empty_namespace(spark, capsys):
    # The tutorial's getOrCreate returns the shared session, and sets this property on it.
    partition_count = spark.conf.get("spark.sql.shuffle.partitions")
    try:
        run_python_blocks(TUTORIAL, {})
    finally:
        spark.conf.set("spark.sql.shuffle.partitions", partition_count)

    class_counts = capsys.readouterr().out.splitlines()[0]
    assert f"  # {class_counts}\n" in TUTORIAL.read_text()


@pytest.mark.filterwarnings("ignore::sparkimb.SparkimbWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != TUTORIAL and extract_code_blocks(page, "python")],
    ids=lambda page: page.name,
)
def test_the_python_on_each_page_runs(page, output_directory, request):
    namespace = dict(request.getfixturevalue("page_namespace"), output_directory=output_directory)
    run_python_blocks(page, namespace)


@pytest.mark.parametrize("argv", list(extract_commands()))
def test_each_command_has_valid_flags(argv, monkeypatch):
    monkeypatch.chdir(ROOT)
    arguments = parse_arguments(argv)
    if arguments.config and not Path(arguments.config).exists():  # Sent with --files.
        arguments.config = f"conf/{arguments.config}"

    job, overrides = load_config(arguments, arguments.job)

    job.get_input_location()
    if isinstance(job, Resample):
        job.build_output()
        job.build_sampler(overrides).check()
    else:
        (component,) = job.get_param_classes().values()
        instantiate(component, overrides)


def test_the_readmes_commands_run(output_directory, page_namespace):
    rows = page_namespace["df"].selectExpr("*", "amount / 200 AS p")
    for name in ("in.parquet", "scored.parquet"):
        rows.write.parquet(str(output_directory / name))

    statuses = [
        main(command.values[0]) for command in extract_commands() if command.id == "README.md"
    ]

    assert statuses == [0, 0]
    assert sum(pq.read_table("out.parquet")["is_fraud"].to_pylist()) == 240
    assert len(list(output_directory.glob("*.html"))) == 2


@pytest.mark.parametrize("path", JOB_FILES, ids=lambda path: path.name)
def test_each_job_file_runs_on_flights_sample(path, output_directory, flights_sample):
    config = tomllib.loads(path.read_text())
    Path(config["input"]).parent.mkdir()
    pq.write_table(flights_sample, config["input"])
    command = ["resample"] if "output" in config else [path.stem]
    fold_flags = ["--n-folds", "2"] if "n_folds" in config else []

    assert main([*command, "--config", str(path), *fold_flags]) == 0

    if "output" in config:
        late = pq.read_table(config["output"])["very_late"].to_pylist()
        assert sum(late) >= sum(flights_sample["very_late"].to_pylist()) > 0
    if "report" in config:
        assert "<img" in Path(config["report"]).read_text()

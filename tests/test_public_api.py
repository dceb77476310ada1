"""The public names as users meet them: in type checkers, and in their docstrings."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import sparkimb

ROOT = Path(__file__).parents[1]
#: Type checkers must report exactly the lines that end in "# error".
USER_CODE = """\
from pyspark.sql import DataFrame

import sparkimb
from sparkimb import SMOTE, Pipeline, compare, evaluate, kneighbors, stratified_split
from sparkimb import SMOTTE  # error


def run_job(df: DataFrame) -> float:
    sparkimb.TomekLink()  # error
    smote = SMOTE(feature_cols="x", categorical_cols=("x",), sampling_strategy={1: 9}, seed=7)
    smote.k_neighbors = 3
    SMOTE(k_neighbours=3)  # error
    SMOTE(k_neighbors="3")  # error
    SMOTE(search="fast")  # error
    smote.fit_resample(df)  # error
    smote.resample(df).report.afterwards  # error
    Pipeline(stages=[smote]).fit(df).transform(df)
    train, test = stratified_split(df, [0.8, 0.2], label_col="y")
    stratified_split(df, [0.8, 0.2], labelCol="y")  # error
    kneighbors(train, feature_cols="x", k=3)
    kneighbors(train, k=2.5)  # error
    compare(df, smote, n_fold=3)  # error
    evaluate(test, lable_col="y")  # error
    evaluate(test, threshold="high")  # error
    evaluate(test, group_by="country").show()
    return evaluate(smote.transform(train), label_col="y")["f1"]
"""


def get_documented_object(name):
    """`METRICS` is a dict, so its module has the docstring."""
    member = getattr(sparkimb, name)
    return inspect.getmodule(next(iter(member.values()))) if isinstance(member, dict) else member


@pytest.mark.parametrize(
    "command", [["mypy", "--follow-imports=silent"], ["pyright", "--pythonpath", sys.executable]]
)
def test_type_checkers_reject_exactly_the_mistakes(tmp_path, command):
    path = tmp_path / "user_code.py"
    path.write_text(USER_CODE)

    output = subprocess.run(
        [sys.executable, "-m", *command, path], cwd=ROOT, capture_output=True, text=True
    ).stdout

    reported = {int(line) for line in re.findall(r"user_code\.py:(\d+):.* error", output)}
    lines = enumerate(USER_CODE.splitlines(), start=1)
    assert reported == {number for number, line in lines if line.endswith("# error")}, output


def test_type_checkers_see_the_same_names_as_python():
    nodes = ast.walk(ast.parse(Path(sparkimb.__file__).read_text()))
    static_imports = {
        alias.asname: node.module.removeprefix("sparkimb.")
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }

    assert static_imports == sparkimb._LAZY_IMPORTS


@pytest.mark.parametrize("name", sparkimb.__all__)
def test_the_docstring_describes_every_parameter(name):
    member = get_documented_object(name)
    has_parameters = inspect.isfunction(member) or hasattr(member, "get_typed_params")
    parameters = inspect.signature(member).parameters if has_parameters else {}

    entries = re.findall(r"(?m)^([\w, ]+) : .+\n    \S", inspect.getdoc(member))

    assert set(parameters) <= {name for entry in entries for name in entry.split(", ")}
    assert "{parameters" not in inspect.getdoc(member)


@pytest.mark.parametrize("name", sparkimb.__all__)
def test_the_docstring_example_runs(spark, name):
    namespace = {"spark": spark} | {
        public: getattr(sparkimb, public) for public in sparkimb.__all__
    }
    docstring = inspect.getdoc(get_documented_object(name))
    example = doctest.DocTestParser().get_doctest(docstring, namespace, name, None, None)

    results = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example)
    pyplot.close("all")

    assert results.attempted > 0
    assert results.failed == 0

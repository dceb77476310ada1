"""Column selection, and the completeness of the documented batch schema."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import sparkimb
from sparkimb.numerics import batch_schema
from sparkimb.numerics.column_batch import ColumnBatch

PACKAGES = ["numerics", "distributed", "data", "neighbors", "sampling", "outliers"]
BATCH = ColumnBatch(a=np.arange(3), b=np.arange(3), c=np.arange(3))


def test_select_raises_for_a_missing_column():
    with pytest.raises(KeyError, match="unknown"):
        BATCH.select("a", "unknown")


def test_select_omits_a_missing_optional_column():
    selected = BATCH.select("a", optional=["unknown", "c"])

    assert list(selected.columns) == ["a", "c"]
    assert selected["a"] is BATCH["a"]


def test_the_schema_lists_every_column_that_is_created_by_keyword():
    root = Path(sparkimb.__file__).parent
    created = {
        keyword.arg
        for package in PACKAGES
        for path in (root / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).endswith(("ColumnBatch", ".with_columns"))
        for keyword in node.keywords
        if keyword.arg
    }
    documented = set(re.findall(r"^    (\w+)", batch_schema.__doc__, re.MULTILINE))

    assert "row_key" in created
    assert created - documented == set()

"""A warning names the user's line, whatever the depth of the library's call stack."""

import linecache

import pytest

from sparkimb import SMOTE, SamplerChain, SparkimbWarning, kneighbors

CALLS = {
    "transform": lambda df: SMOTE(feature_cols="x").transform(df),
    "chain": lambda df: SamplerChain(steps=["smote"], feature_cols="x").resample(df),
    "function": lambda df: kneighbors(df, id_col="x", feature_cols="x", k=50),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_warning_is_attributed_to_the_calling_line(spark, name):
    df = spark.range(0, 10, 1, 1).selectExpr("double(id) AS x", "int(id < 3) AS label")

    with pytest.warns(SparkimbWarning) as caught:
        CALLS[name](df)

    (warning,) = (item for item in caught if item.category is SparkimbWarning)
    assert warning.filename == __file__
    assert f'"{name}": lambda' in linecache.getline(__file__, warning.lineno)

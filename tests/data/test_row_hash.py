"""Every Spark type is hashed without loss, and preserved by a sampler."""

import pytest
from pyspark.sql import types as T

from sparkimb import SMOTE, RandomOverSampler
from sparkimb.data.row_hash import build_hash_sql

pytestmark = pytest.mark.portable

POINTS = [f"X'0101000000{'00' * 14}{last_bytes}'" for last_bytes in ("F03F", "0040")]
GEOMETRIES = [f"st_geomfromwkb({point})" for point in POINTS]
DATE, TEXT = "CAST(DATE '2020-01-01' AS variant)", "CAST('2020-01-01' AS variant)"


def nest_variants(*values):
    return f"to_variant_object(named_struct('a', array(array({', '.join(values)}))))"


#: The class that the type needs in pyspark.sql.types, and two different values.
VALUE_PAIRS = {
    "geometry": ("GeometryType", *GEOMETRIES),
    "srid": (
        "GeometryType",
        *(f"st_setsrid({GEOMETRIES[0]}, int(id * 0 + {srid}))" for srid in (0, 3857)),
    ),
    "geography": ("GeographyType", *(f"st_geogfromwkb({point})" for point in POINTS)),
    "nested_geometry": (
        "GeometryType",
        *(f"map(1, array(named_struct('a.`b', {geometry})))" for geometry in GEOMETRIES),
    ),
    "variant": ("VariantType", DATE, TEXT),
    "variant_array": ("VariantType", nest_variants(DATE, TEXT), nest_variants(TEXT, DATE)),
    "nested_variant": ("VariantType", "array(parse_json('null'))", "array(CAST(NULL AS variant))"),
    "time": ("TimeType", "TIME '10:00:00.000001'", "TIME '10:00:00.000002'"),
    "seconds": ("DayTimeIntervalType", "INTERVAL '1.000001' SECOND", "INTERVAL '1' SECOND"),
    "months": ("YearMonthIntervalType", "INTERVAL '1' MONTH", "INTERVAL '2' MONTH"),
    "binary_key": ("MapType", "map(X'FE', 1)", "map(X'FF', 1)"),
    "array_key": ("MapType", "map(array('a,b'), 1)", "map(array('a', 'b'), 1)"),
    "struct_key": ("MapType", "map(struct('a,b', 'c'), 1)", "map(struct('a', 'b,c'), 1)"),
}


@pytest.fixture(scope="module")
def typed_df(spark):
    """Eight rows. In each typed column, even rows have one value and odd rows another."""
    config_key = "spark.sql.timeType.enabled"
    spark.conf.set(config_key, "true")
    columns = [
        f"if(id % 2 = 0, {first}, {second}) AS {name}"
        for name, (type_name, first, second) in VALUE_PAIRS.items()
        if hasattr(T, type_name)
    ]
    yield spark.range(0, 8, 1, 1).selectExpr("double(id) AS x", "int(id < 3) AS label", *columns)
    spark.conf.unset(config_key)


def collect_hashes(df):
    """Return the hash of each row, for each typed column."""
    fields = df.schema.fields[2:]
    rows = df.selectExpr(*(build_hash_sql([field], "salt") for field in fields)).collect()
    return {field.name: [row[index] for row in rows] for index, field in enumerate(fields)}


def test_hashes_are_equal_exactly_when_values_are(typed_df):
    for name, hashes in collect_hashes(typed_df).items():
        assert hashes[0] != hashes[1], name
        assert hashes == hashes[:2] * 4, name


@pytest.mark.parametrize("uses_scratch", [False, True])
def test_samplers_preserve_every_type(typed_df, tmp_path, uses_scratch):
    if uses_scratch:  # Parquet allows only one SRID per column.
        typed_df = typed_df.drop("srid")
    sampler = (
        RandomOverSampler(scratch=tmp_path)
        if uses_scratch
        else SMOTE(feature_cols=["x"], k_neighbors=2)
    )
    result = sampler.resample(typed_df)
    assert result.data.schema == typed_df.schema
    expected = collect_hashes(typed_df)
    for name, hashes in collect_hashes(result.data).items():
        assert len(hashes) == 10
        assert set(hashes) == set(expected[name]), name
    result.release()

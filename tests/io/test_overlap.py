"""Outputs that overlap the input."""

import pytest

from sparkimb.io.locations import Location
from sparkimb.io.overlap import InputPaths, paths_overlap
from tests.job_fixtures import read_file_tree


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("data", "data/"),
        ("data", "old/../data/inner"),
        ("data/part-00000.parquet", "data"),
        ("data", "link"),
        ("link", "data/inner"),
        ("links", "data"),
        ("d*", "data"),
        ("l?nk", "data/inner"),
        ("data/*.{parquet,pq}", "data/new.parquet"),
    ],
)
@pytest.mark.usefixtures("old_output")
def test_output_that_overlaps_the_input_is_rejected(resample, source, target):
    before = read_file_tree()

    assert "overlaps the input" in resample("--overwrite", input=source, output=target).error
    assert read_file_tree() == before


@pytest.mark.usefixtures("old_output")
def test_output_may_share_a_directory_with_a_glob_input(resample):
    assert resample(input="data/*.parquet", output="data/balanced").status == 0


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("s3://bucket/a", "s3a://bucket/a/b/", True),
        ("s3://bucket", "s3://bucket/x/../a", True),
        ("s3://bucket/a", "s3://bucket/ab", False),
        ("s3://bucket/a", "s3://other/a", False),
        ("file:///data/a", "/data", True),
        ("/Volumes/x", "dbfs:/Volumes/x/out", True),
        ("/dbfs/mnt/x/out", "dbfs:///mnt/x", True),
        ("/Volumes/x", "dbfs:/Volumes/y", False),
        ("hdfs://namenode:8020/a", "hdfs://namenode/a/b", True),
        ("wasbs://c@x.blob.core.windows.net/a", "abfss://c@x.dfs.core.windows.net/a", True),
    ],
)
def test_uris_overlap_by_whole_path_components(first, second, expected):
    assert paths_overlap(first, second) is expected


@pytest.mark.parametrize(
    ("input_option", "output_table", "expected"),
    [
        ({"query": "select * from orders"}, "orders", True),
        ({"dbtable": '(select * from shop."Orders" o) t'}, "SHOP.ORDERS", True),
        ({"dbtable": "public.orders"}, "orders", True),
        ({"query": "select * from orders_2024"}, "orders", False),
        ({"dbtable": "raw.orders"}, "clean.orders", False),
    ],
)
def test_jdbc_output_may_not_be_a_table_that_the_input_reads(
    spark, input_option, output_table, expected
):
    source = Location("", "jdbc", options={"url": "jdbc:x://localhost:5432/shop", **input_option})
    options = {"url": "jdbc:x://127.0.0.1/shop?ssl=true", "dbtable": output_table}

    overlaps = InputPaths(source, spark.range(1)).overlaps_location(
        Location("", "jdbc", options=options)
    )

    assert overlaps is expected

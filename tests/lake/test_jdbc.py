"""PostgreSQL tables as output, read back with pg8000."""

import pytest

from sparkimb import SparkimbError
from sparkimb.io.locations import Location
from sparkimb.io.output import Output
from tests.io.write_support import (
    EXPECTED_ROWS,
    OLD_ROWS,
    make_failing_rows,
    make_new_rows,
    make_old_rows,
    write_output,
)


@pytest.fixture
def old_table(postgres, jdbc_options):
    postgres.run("CREATE TABLE monthly (id bigint PRIMARY KEY, month int CHECK (month <= 12))")
    postgres.run("INSERT INTO monthly VALUES (1, 1), (2, 2), (3, 3)")
    return Location("", "jdbc", options=jdbc_options | {"dbtable": "monthly"})


def read_rows(postgres, table="monthly"):
    return sorted(map(tuple, postgres.run(f"SELECT id, month FROM {table}")))


def list_tables(postgres):
    query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    return sorted(name for (name,) in postgres.run(query))


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_each_mode_keeps_the_definition(spark, postgres, old_table, mode):
    write_output(make_new_rows(spark), old_table, mode)

    assert read_rows(postgres) == EXPECTED_ROWS[mode]
    assert list_tables(postgres) == ["monthly"]
    constraints = "SELECT contype::text FROM pg_constraint WHERE conrelid = 'monthly'::regclass"
    assert {"p", "c"} <= {constraint for (constraint,) in postgres.run(constraints)}


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_failed_write_leaves_the_old_rows(spark, postgres, old_table, mode):
    output = Output(old_table, [], False, mode=mode)

    with pytest.raises(Exception, match="injected failure"):
        output.write(make_failing_rows(spark), skip_rebalance=True)
    with pytest.raises(Exception, match="check constraint"):
        output.write(make_new_rows(spark).selectExpr("id", "month + 9 AS month"))

    assert read_rows(postgres) == OLD_ROWS
    assert list_tables(postgres) == ["monthly"]


def test_new_table_is_created_atomically(spark, postgres, jdbc_options):
    location = Location("", "jdbc", options=jdbc_options | {"dbtable": "fresh"})

    with pytest.raises(Exception, match="injected failure"):
        Output(location, [], False).write(make_failing_rows(spark), skip_rebalance=True)
    assert list_tables(postgres) == []

    write_output(make_old_rows(spark), location)
    assert read_rows(postgres, "fresh") == OLD_ROWS
    with pytest.raises(SparkimbError, match="already exists"):
        write_output(make_old_rows(spark), location)


def test_driver_property_keeps_its_case(spark, postgres, postgres_schema, jdbc_options):
    url = jdbc_options["url"].partition("?")[0]
    options = jdbc_options | {"url": url, "currentSchema": postgres_schema, "dbTable": "fresh"}

    write_output(make_old_rows(spark), Location.from_flags("output", None, None, "jdbc", options))

    assert list_tables(postgres) == ["fresh"]


def test_table_that_the_input_queries_is_not_replaced(resample, postgres, old_table):
    def format_options(**options):
        pairs = {k: v for k, v in old_table.options.items() if k != "dbtable"} | options
        return ",".join(f"{key}={value}" for key, value in pairs.items())

    run = resample(
        *[
            "--input-format",
            "jdbc",
            "--input-options",
            format_options(query="select * from monthly"),
        ],
        *["--output-format", "jdbc", "--output-options", format_options(dbtable="monthly")],
        "--overwrite",
        input=None,
        output=None,
    )

    assert "overlaps the input" in run.error
    assert read_rows(postgres) == OLD_ROWS

"""Reading and rewriting the analyzed plan of a DataFrame, in a session with a JVM."""

import json
from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkimb.distributed.spark_compat import jvm

CATALYST = "spark.sql.catalyst"


def get_analyzed_plan(df: Any) -> Any:
    return df._jdf.queryExecution().analyzed()


def copy_bare_scan(df: DataFrame) -> DataFrame | None:
    """If `df` only reads a table, return the same read with columns that no other plan shares."""
    plan = get_analyzed_plan(df)
    while jvm.get_class_name(plan) == "SubqueryAlias":
        plan = plan.child()
    is_bare = jvm.get_class_name(plan) == "LogicalRelation"
    return to_dataframe(df.sparkSession, plan.newInstance()) if is_bare else None


def list_scans(df: Any) -> list[Any]:
    """Return the leaves of the physical plan of a new query of `df`, from left to right."""
    new_query: Any = to_dataframe(df.sparkSession, get_analyzed_plan(df))
    return jvm.from_seq(new_query._jdf.queryExecution().sparkPlan().collectLeaves())


def list_leaves(df: DataFrame) -> list[Any]:
    """Return the leaves of the analyzed plan from left to right, then those of its subqueries."""
    plan = get_analyzed_plan(df)
    plans = [plan, *jvm.from_seq(plan.subqueriesAll())]
    return [leaf for subplan in plans for leaf in jvm.from_seq(subplan.collectLeaves())]


def iter_operators(plan: Any) -> Iterator[Any]:
    """Yield the nodes that are not leaves, parents first."""
    if children := jvm.from_seq(plan.children()):
        yield plan
        for child in children:
            yield from iter_operators(child)


def describe_expressions(spark: SparkSession, operator: Any) -> list[dict[str, Any]]:
    """Return the `class` and fields of every expression node in `operator`.

    One JSON document replaces several JVM calls for each column.
    """
    root = jvm.get_jvm_class(spark, f"{CATALYST}.expressions.Coalesce")(operator.expressions())
    return json.loads(root.toJSON())[1:]


def replace_leaves(spark: SparkSession, plan: Any, leaves: Iterator[Any]) -> Any:
    children = [replace_leaves(spark, child, leaves) for child in jvm.from_seq(plan.children())]
    return plan.withNewChildren(jvm.to_seq(spark, children)) if children else next(leaves)


def add_filter(spark: SparkSession, plan: Any, condition: Any) -> Any:
    return jvm.get_jvm_class(spark, f"{CATALYST}.plans.logical.Filter")(condition, plan)


def to_dataframe(spark: Any, plan: Any) -> DataFrame:
    package = "spark.sql" if spark.version.startswith("3.") else "spark.sql.classic"
    dataset = jvm.get_jvm_class(spark, f"{package}.Dataset").ofRows(spark._jsparkSession, plan)
    return DataFrame(dataset, spark)


def to_scalar_subquery(df: DataFrame) -> Any:
    """Return an expression for the single value of `df`. `DataFrame.scalar` needs Spark 4."""
    subquery = jvm.get_jvm_class(df.sparkSession, f"{CATALYST}.expressions.ScalarSubquery")
    return subquery(get_analyzed_plan(df), *jvm.list_default_arguments(subquery, "apply"))

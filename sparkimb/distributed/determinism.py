"""The allow-list of plans that give the same rows at each read, and are cheap to read again.

Spark's own `deterministic` flag is true for the clock, a limit, and any UDF by default.
"""

import re
from typing import Any

from pyspark.sql import DataFrame

from sparkimb.distributed.spark_compat import jvm, plans

#: Each processes one row at a time. Nothing that shuffles is listed: it is cheaper to copy.
_OPERATORS = frozenset(["Project", "Filter", "Union", "Expand", "SubqueryAlias", "View"])

_EXPRESSION_PACKAGE = "org.apache.spark.sql.catalyst.expressions."
_EXPRESSION_GROUPS = (
    "Alias AttributeReference Literal Cast",
    "And Or Not EqualTo EqualNullSafe LessThan LessThanOrEqual GreaterThan GreaterThanOrEqual In",
    "Between With CommonExpressionDef CommonExpressionRef",
    "IsNull IsNotNull IsNaN AtLeastNNonNulls Coalesce NaNvl Nvl NullIf If CaseWhen",
    "Add Subtract Multiply Divide IntegralDivide Remainder Pmod UnaryMinus UnaryPositive Abs",
    "Least Greatest Floor Ceil Round BRound Signum Sqrt BitwiseAnd BitwiseOr BitwiseXor",
    # These use StrictMath. Others, such as Sin, may differ in the last bit between executors.
    "Log Logarithm EulerNumber Log1p Exp Pow",
    "Murmur3Hash XxHash64",
    "Concat Substring Length Lower Upper StringTrim StartsWith EndsWith Contains Like",
    "Year Quarter Month DayOfMonth DayOfWeek DayOfYear Hour Minute Second DateAdd DateSub DateDiff",
    "CreateArray CreateNamedStruct GetStructField GetArrayItem GetMapValue ElementAt Size",
)
_EXPRESSIONS = frozenset(
    _EXPRESSION_PACKAGE + name for group in _EXPRESSION_GROUPS for name in group.split()
)
#: A cast of such a string to a date or a timestamp reads the clock.
_RELATIVE_TIME = re.compile(r"\s*(now|today|tomorrow|yesterday)\b", re.IGNORECASE)


def has_deterministic_operators(df: DataFrame) -> bool:
    """Return whether the rows of `df` depend only on those of its leaves."""
    operators = list(plans.iter_operators(plans.get_analyzed_plan(df)))
    if any(jvm.get_class_name(operator) not in _OPERATORS for operator in operators):
        return False
    return all(
        _is_deterministic(expression)
        for operator in operators
        for expression in plans.describe_expressions(df.sparkSession, operator)
    )


def _is_deterministic(expression: dict[str, Any]) -> bool:
    is_relative_time = _RELATIVE_TIME.match(str(expression.get("value")))
    return expression["class"] in _EXPRESSIONS and not is_relative_time

"""Access to the driver's JVM, which a Spark Connect session does not have."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

try:
    from py4j.protocol import Py4JError
except ImportError:  # The pyspark-client distribution has no Py4J.
    Py4JError = PySparkException

#: What a call into the JVM raises if it fails, or if this version of Spark lacks the method.
JVM_ERRORS = (Py4JError, PySparkException)


def has_jvm(df: DataFrame) -> bool:
    return hasattr(df, "_jdf")


def get_context(spark: SparkSession) -> Any:
    """Return the `SparkContext`, or None under Spark Connect."""
    return vars(spark).get("_sc")


def get_jvm_class(spark: SparkSession, name: str) -> Any:
    """Return the class `org.apache.<name>`."""
    return getattr(get_context(spark)._jvm, f"org.apache.{name}")


def get_class_name(instance: Any) -> str:
    return instance.getClass().getSimpleName()


def from_seq(sequence: Any) -> list[Any]:
    indexed = sequence.toIndexedSeq()
    return [indexed.apply(index) for index in range(indexed.size())]


def to_seq(spark: SparkSession, items: Iterable[Any]) -> Any:
    return get_context(spark)._jvm.PythonUtils.toSeq(list(items))


def to_option(spark: SparkSession, value: Any) -> Any:
    return get_context(spark)._jvm.scala.Option.apply(value)


def list_default_arguments(owner: Any, method: str) -> list[Any]:
    """Return a Scala method's default arguments, whose number differs between versions."""
    prefix = f"{method}$default$"
    positions = sorted(int(name[len(prefix) :]) for name in dir(owner) if name.startswith(prefix))
    return [getattr(owner, f"{prefix}{position}")() for position in positions]


def copy_case_class(instance: Any, **changes: Any) -> Any:
    """Call Scala's `copy`, whose parameters differ between versions of Spark and connectors."""
    constructor = max(instance.getClass().getConstructors(), key=lambda c: c.getParameterCount())
    values = {
        parameter.getName(): instance.productElement(index)
        for index, parameter in enumerate(constructor.getParameters())
    }
    # An unknown name makes one argument too many, which raises a Py4JError.
    return instance.copy(*(values | changes).values())


def collect_binary_column(df: DataFrame) -> list[Any]:
    """Collect one binary column. A local JVM's `collect` would pickle them as text."""
    if not has_jvm(df):
        return [row[0] for row in df.collect()]
    classic: Any = df
    return [value.as_buffer() for batch in classic._collect_as_arrow() for value in batch.column(0)]


def count_in_plan(df: DataFrame, text: str) -> int:
    """Count `text` in the part of the logical plan that is not known to be cached."""
    internal: Any = df
    if has_jvm(df):
        return internal._jdf.queryExecution().withCachedData().toString().count(text)
    if plan := vars(df).get("_plan"):
        return plan.plan(internal.sparkSession.client).SerializeToString().count(text.encode())
    return 0


def get_default_filesystem_uri(spark: SparkSession) -> str:
    return get_context(spark)._jsc.hadoopConfiguration().get("fs.defaultFS")


def resolve_hadoop_path(
    spark: Any, path: str, options: Mapping[str, str] | None = None
) -> tuple[Any, Any]:
    """Return the Hadoop `FileSystem` of `path`, configured with `options`, and its `Path`."""
    configuration = spark._jsparkSession.sessionState().newHadoopConf()
    for key, value in (options or {}).items():
        configuration.set(key, value)
    hadoop_path = get_jvm_class(spark, "hadoop.fs.Path")(path)
    filesystem = hadoop_path.getFileSystem(configuration)
    return filesystem, filesystem.makeQualified(hadoop_path)


def qualify_path(spark: SparkSession, path: str) -> str:
    """Return `path` as an absolute URI."""
    return resolve_hadoop_path(spark, path)[1].toString()


def make_path_deleter(spark: SparkSession, path: str) -> Callable[[], object]:
    """Return a function that deletes `path` recursively, also after the session has stopped."""
    filesystem, qualified = resolve_hadoop_path(spark, path)
    return lambda: filesystem.delete(qualified, True)


def list_tagged_jobs(spark: SparkSession, job_tag: str) -> list[Any]:
    """Return the `SparkJobInfo` of each job with `job_tag` that Spark still retains."""
    context = get_context(spark)
    job_ids = context._jsc.sc().statusTracker().getJobIdsForTag(job_tag)
    return list(filter(None, map(context.statusTracker().getJobInfo, job_ids)))


def count_job_tasks(spark: SparkSession, job: Any) -> int:
    """Count the running tasks of `job`. They continue until they detect a cancellation."""
    stages = map(spark.sparkContext.statusTracker().getStageInfo, job.stageIds)
    return sum(stage.numActiveTasks for stage in stages if stage)


def count_active_tasks(spark: SparkSession, job_tag: str) -> int:
    return sum(count_job_tasks(spark, job) for job in list_tagged_jobs(spark, job_tag))


@contextmanager
def intercept_calls(spark: SparkSession, interceptor: Callable[..., Any]) -> Iterator[None]:
    """Within the block, make each JVM call as `interceptor(send_command, *args, **kwargs)`."""
    client = get_context(spark)._gateway._gateway_client
    send_command = client.send_command
    client.send_command = partial(interceptor, send_command)
    try:
        yield
    finally:
        client.send_command = send_command

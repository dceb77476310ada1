"""Freezing a leaf of a plan at the files or the table version that it reads now."""

import uuid
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from sparkimb.distributed.spark_compat import jvm, plans

_DATASOURCES = "spark.sql.execution.datasources"
#: Text formats are slow to parse again, and their malformed rows depend on the columns read.
_COLUMNAR_FORMATS = ("ParquetFileFormat", "OrcFileFormat")
_LISTING_INDEXES = ("InMemoryFileIndex", "CatalogFileIndex")
#: With one of these set, a read omits the rows of a file instead of failing.
_LENIENT_OPTIONS = ("ignoreMissingFiles", "ignoreCorruptFiles")
#: Others may select a range of snapshots that has no end.
_ICEBERG_OPTIONS = {"path", "versionasof", "timestampasof"}
#: One task checks this many files faster than Spark could start several and combine their results.
_MAX_SERIAL_FILES = 32
_FINGERPRINT_SQL = "xxhash64(count(*), bit_xor(xxhash64(path, length, modificationTime)))"


def freeze_source(spark: SparkSession, leaf: Any, scan: Any) -> Any:
    """Return a plan that gives the current rows of `leaf` or fails; None if there is none.

    `scan` is the physical node of `leaf`, which has the user's partition filters.
    """
    scan_class = jvm.get_class_name(scan)
    if scan_class == "BatchScanExec":
        return _freeze_iceberg_table(spark, leaf, scan.table())
    relation = _get_file_relation(leaf)
    if scan_class != "FileSourceScanExec" or relation is None or _is_lenient(spark, relation):
        return None
    if jvm.get_class_name(relation.location()) == "TahoeLogFileIndex":
        return _freeze_delta_table(spark, leaf)
    is_columnar = jvm.get_class_name(relation.fileFormat()) in _COLUMNAR_FORMATS
    return _freeze_files(spark, leaf, scan) if is_columnar and list_root_paths(leaf) else None


def list_root_paths(leaf: Any) -> list[str]:
    """Return the URIs that `leaf` lists for its files. Empty for other sources, such as Delta."""
    relation = _get_file_relation(leaf)
    if relation is None or jvm.get_class_name(relation.location()) not in _LISTING_INDEXES:
        return []
    return relation.location().rootPaths().mkString("\0").split("\0")


def _get_file_relation(leaf: Any) -> Any:
    if jvm.get_class_name(leaf) != "LogicalRelation":
        return None
    relation_class = leaf.relation().getClass()  # Delta's is an anonymous subclass.
    class_names = (relation_class.getSimpleName(), relation_class.getSuperclass().getSimpleName())
    return leaf.relation() if "HadoopFsRelation" in class_names else None


def _is_lenient(spark: SparkSession, relation: Any) -> bool:
    options = jvm.get_jvm_class(spark, f"{plans.CATALYST}.FileSourceOptions")(relation.options())
    return any(getattr(options, name)() for name in _LENIENT_OPTIONS) or any(
        spark.conf.get(f"spark.sql.files.{name}") == "true" for name in _LENIENT_OPTIONS
    )


def _make_relation(
    spark: Any, original: Any, index: Any, schema: Any, buckets: Any, file_format: Any
) -> Any:
    # The unique option keeps Spark from substituting a cached read of the same path.
    added = dict.fromkeys(_LENIENT_OPTIONS, "false") | {"sparkimb.snapshot": uuid.uuid4().hex}
    options = original.options()
    for name, value in added.items():
        options = options.updated(name, value)
    return jvm.get_jvm_class(spark, f"{_DATASOURCES}.HadoopFsRelation")(
        index, original.partitionSchema(), schema, buckets, file_format, options,
        spark._jsparkSession,
    )  # fmt: skip


def _replace_index(spark: SparkSession, leaf: Any, index: Any) -> Any:
    old = leaf.relation()
    new = _make_relation(spark, old, index, old.dataSchema(), old.bucketSpec(), old.fileFormat())
    return jvm.copy_case_class(leaf, relation=new)


def _freeze_files(spark: SparkSession, leaf: Any, scan: Any) -> Any:
    index = scan.relation().location()
    if jvm.get_class_name(index) == "CatalogFileIndex":  # No filter has pruned its partitions.
        index = index.filterPartitions(jvm.to_seq(spark, []))
    private_index = _copy_index(spark, index, leaf.relation())
    if not private_index.allFiles().toSet().equals(index.allFiles().toSet()):
        return None
    frozen = _replace_index(spark, leaf, private_index)
    return plans.add_filter(spark, frozen, _build_file_check(spark, frozen, scan))


def _copy_index(spark: Any, index: Any, relation: Any) -> Any:
    """Copy the file listing to an index that `REFRESH TABLE` and inserts do not affect."""
    session, empty = spark._jsparkSession, jvm.to_option(spark, None)
    cache = jvm.get_jvm_class(spark, f"{_DATASOURCES}.FileStatusCache").getOrCreate(session)
    status_class = jvm.get_jvm_class(spark, "hadoop.fs.FileStatus")._java_lang_class
    class_tag = jvm.get_context(spark)._jvm.scala.reflect.ClassTag.apply(status_class)
    files = index.allFiles().toArray(class_tag)
    no_files = jvm.to_seq(spark, []).toArray(class_tag)
    # The index of a catalog table has only partition paths. Spark rejects an INSERT OVERWRITE of
    # the table that a query reads by looking for the table's own path.
    root_paths = relation.location().rootPaths().toBuffer()
    root_paths = getattr(root_paths, "$plus$plus$eq")(index.rootPaths()).toList().distinct()
    # The index groups files by their parent, whichever root path they are cached under.
    for position, root_path in enumerate(jvm.from_seq(root_paths)):
        cache.putLeafFiles(root_path, no_files if position else files)
    partitions = jvm.to_option(spark, index.partitionSpec())
    return jvm.get_jvm_class(spark, f"{_DATASOURCES}.InMemoryFileIndex")(
        session, root_paths, relation.options(), empty, cache, partitions, empty
    )


def _build_file_check(spark: SparkSession, leaf: Any, scan: Any) -> Any:
    """Return a condition that is true if the files of `leaf` are unchanged, and raises if not.

    Spark reads a file that was replaced under its old name without an error. The `binaryFile`
    format gets each file's status when a task runs, and does not open the file for that.
    """
    binary = jvm.get_jvm_class(spark, f"{_DATASOURCES}.binaryfile.BinaryFileFormat")
    original = leaf.relation()
    relation = _make_relation(
        spark, original, original.location(), binary.schema(), jvm.to_option(spark, None), binary()
    )
    types = jvm.get_jvm_class(spark, f"{plans.CATALYST}.types.DataTypeUtils")
    output = jvm.from_seq(types.toAttributes(binary.schema()))
    # The partition filters refer to the attributes of `leaf`.
    output += jvm.from_seq(leaf.resolve(original.partitionSchema(), leaf.conf().resolver()))
    statuses = jvm.copy_case_class(
        leaf,
        relation=relation,
        output=jvm.to_seq(spark, output),
        catalogTable=jvm.to_option(spark, None),
    )
    for condition in jvm.from_seq(scan.partitionFilters()):
        statuses = plans.add_filter(spark, statuses, condition)
    files = plans.to_dataframe(spark, statuses)
    task_count = -(-original.location().allFiles().size() // _MAX_SERIAL_FILES)
    files = files.coalesce(max(1, task_count))
    fingerprint = F.expr(_FINGERPRINT_SQL)
    message = (
        f"The input files in {list_root_paths(leaf)[0]} changed after sparkimb read them. "
        "Call it again on a new DataFrame."
    )
    is_unchanged = fingerprint == files.agg(fingerprint).collect()[0][0]
    return plans.to_scalar_subquery(files.agg(F.assert_true(is_unchanged, message).isNull()))


def _freeze_delta_table(spark: SparkSession, leaf: Any) -> Any:
    index = leaf.relation().location()
    fixed = jvm.copy_case_class(
        index, snapshotAtAnalysis=index.getSnapshot(), isTimeTravelQuery=True
    )
    return _replace_index(spark, leaf, fixed)


def _freeze_iceberg_table(spark: SparkSession, leaf: Any, table: Any) -> Any:
    """From Spark 4.1, `table` reads one snapshot, and Spark reloads it unless it is time travel."""
    is_data_table = (
        table.getClass().getName() == "org.apache.iceberg.spark.source.SparkTable"
        and jvm.get_class_name(table.table()) in ("BaseTable", "RESTTable")
    )
    if not is_data_table or table.snapshotId() is None:
        return None
    if not set(leaf.options().keySet()) <= _ICEBERG_OPTIONS:
        return None
    version_class = jvm.get_jvm_class(spark, f"{plans.CATALYST}.analysis.AsOfVersion")
    version = jvm.to_option(spark, version_class(str(table.snapshotId())))
    return jvm.copy_case_class(leaf, table=table, timeTravelSpec=version)

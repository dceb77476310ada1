"""The settings that the command adds for connectors. tests/lake runs the connectors themselves."""

from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest
from pyspark import SparkContext

from sparkimb import SMOTE, SparkimbError
from sparkimb.cli.connectors import configure_connectors, list_locations
from sparkimb.io.connectors import CONNECTORS, DELTA_CATALOG, describe_missing_connector
from sparkimb.io.locations import Location

PACKAGES, EXTENSIONS = "spark.jars.packages", "spark.sql.extensions"
IVY_SETTINGS, SESSION_CATALOG = "spark.jars.ivySettings", "spark.sql.catalog.spark_catalog"
DELTA_PACKAGE = "io.delta:delta-spark_4.1_2.13:4.4.1"
ICEBERG_PACKAGE = "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0"
S3A_PACKAGE = "org.apache.hadoop:hadoop-aws:3.4.2"
DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
ICEBERG_CATALOG = {"spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog"}
DELTA_OUTPUT = Location("out", "delta")


@pytest.fixture(autouse=True)
def spark_home(tmp_path, monkeypatch):
    """A Spark 4.1 installation of empty JARs, in a process that has no JVM yet."""
    home = tmp_path / "spark"
    create_file(home / "jars/spark-core_2.13-4.1.4.jar")
    create_file(home / "jars/hadoop-client-api-3.4.2.jar")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARK_HOME", str(home))
    monkeypatch.setattr(SparkContext, "_gateway", None)
    for name in ("SPARK_CONF_DIR", "SPARK_DIST_CLASSPATH", "PYSPARK_SUBMIT_ARGS"):
        monkeypatch.delenv(name, raising=False)
    return home


def create_file(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def set_spark_version(spark_home, scala_and_spark_version):
    (jar,) = spark_home.glob("jars/spark-core_*")
    jar.rename(jar.with_name(f"spark-core_{scala_and_spark_version}.jar"))


def test_plain_locations_add_no_settings():
    locations = [Location("in.parquet", "parquet"), Location("db.out", None, is_table=True)]
    assert configure_connectors({"spark.a": "b"}, locations) == {"spark.a": "b"}


def test_delta_gets_its_package_extension_and_catalog():
    conf = configure_connectors({}, [DELTA_OUTPUT])
    del conf[IVY_SETTINGS]
    assert conf == {
        PACKAGES: DELTA_PACKAGE,
        EXTENSIONS: DELTA_EXTENSION,
        SESSION_CATALOG: DELTA_CATALOG,
    }


@pytest.mark.parametrize("prefix", ["", "file:{}/", "file://{}/"])
@pytest.mark.parametrize(
    ("marker", "expected"),
    [("_delta_log/0.json", DELTA_PACKAGE), ("metadata/v1.metadata.json", ICEBERG_PACKAGE)],
)
def test_local_table_directory_is_detected(tmp_path, prefix, marker, expected):
    create_file(f"table/{marker}")
    location = Location(prefix.format(tmp_path) + "table", "parquet")
    assert configure_connectors({}, [location])[PACKAGES] == expected


def test_s3a_scratch_gets_the_package_of_sparks_hadoop_version():
    sampler = SMOTE(scratch="s3a://bucket/scratch")
    locations = list_locations(Location("in.parquet", "parquet"), None, sampler)
    assert configure_connectors({}, locations)[PACKAGES] == S3A_PACKAGE


def test_catalog_settings_select_connectors_only_for_tables_in_that_catalog():
    conf = ICEBERG_CATALOG | {"spark.sql.catalog.lake.warehouse": "s3a://bucket/warehouse"}
    other_table = Location("db.t", None, is_table=True)
    assert configure_connectors(conf, [other_table]) == conf
    for locations in (
        [Location("lake.db.t", None, is_table=True)],
        list_locations(other_table, None, SMOTE(scratch="lake.db")),
    ):
        packages = configure_connectors(conf, locations)[PACKAGES]
        assert packages == f"{ICEBERG_PACKAGE},{S3A_PACKAGE}"


def test_iceberg_table_without_a_catalog_names_the_settings():
    with pytest.raises(SparkimbError, match=r"db\.t is not in an Iceberg catalog.*\.warehouse"):
        configure_connectors({}, [Location("db.t", "iceberg", is_table=True)])


@pytest.mark.parametrize("origin", ["spark_conf", "spark-defaults.conf"])
def test_users_values_are_kept(spark_home, origin):
    conf = {PACKAGES: "a:b:1", EXTENSIONS: "a.Extension", SESSION_CATALOG: "a.Catalog"}
    if origin == "spark-defaults.conf":
        text = f"{PACKAGES}=a\\:b\\:1\n{EXTENSIONS}  a.Extension\n{SESSION_CATALOG} a.Catalog\n"
        create_file(spark_home / "conf" / origin, f"{text}# {PACKAGES} {DELTA_PACKAGE}\n")
        conf = {}
    assert configure_connectors(conf, [DELTA_OUTPUT]) == conf | {
        PACKAGES: f"a:b:1,{DELTA_PACKAGE}",
        EXTENSIONS: f"a.Extension,{DELTA_EXTENSION}",
    }


@pytest.mark.parametrize(
    "conf",
    [
        {PACKAGES: "io.delta:delta-spark_2.13:4.0.0"},
        {"spark.jars": "hdfs:///lib/delta-spark_4.1_2.13-4.4.1.jar"},
        {"spark.jars": "missing.jar,lib/assembly.jar"},
        {"spark.driver.extraClassPath": "lib/*"},
    ],
)
def test_users_connector_is_not_added_again(conf):
    create_file("lib/README")
    with ZipFile("lib/assembly.jar", "w") as archive:
        archive.writestr("org/apache/spark/sql/delta/catalog/DeltaCatalog.class", "")
    conf = conf | {EXTENSIONS: DELTA_EXTENSION}
    assert configure_connectors(conf, [DELTA_OUTPUT]) == conf | {SESSION_CATALOG: DELTA_CATALOG}


def test_connector_in_sparks_jars_directory_works_on_any_spark_version(spark_home):
    set_spark_version(spark_home, "2.13-9.0.0")
    create_file(spark_home / "jars/delta-spark_9.0_2.13-9.0.0.jar")
    assert configure_connectors({}, [DELTA_OUTPUT]).keys() == {EXTENSIONS, SESSION_CATALOG}


def test_packages_in_submit_arguments_cannot_be_extended(monkeypatch):
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"--packages={DELTA_PACKAGE} pyspark-shell")
    assert PACKAGES not in configure_connectors({}, [DELTA_OUTPUT])
    with pytest.raises(SparkimbError, match=f"Add {S3A_PACKAGE} to .* PYSPARK_SUBMIT_ARGS"):
        configure_connectors({}, [Location("s3a://bucket/in", "parquet")])


def test_running_jvm_gets_no_settings(monkeypatch):
    monkeypatch.setattr(SparkContext, "_gateway", object())
    assert configure_connectors({}, [DELTA_OUTPUT]) == {}


@pytest.mark.parametrize("scala_version", ["2.12", "2.13"])
def test_spark_3_package_follows_the_scala_version(spark_home, scala_version):
    set_spark_version(spark_home, f"{scala_version}-3.5.7")
    packages = configure_connectors({}, [DELTA_OUTPUT])[PACKAGES]
    assert packages == f"io.delta:delta-spark_{scala_version}:3.3.3"


def test_ivy_settings_use_the_mirror_unless_the_user_sets_them(monkeypatch):
    monkeypatch.setenv("DEFAULT_ARTIFACT_REPOSITORY", "file:///a&b")
    path = configure_connectors({}, [DELTA_OUTPUT])[IVY_SETTINGS]
    resolvers = ElementTree.parse(path).find("resolvers")
    assert [resolver.get("root") for resolver in resolvers] == ["file:///a&b"]
    assert configure_connectors({IVY_SETTINGS: "a.xml"}, [DELTA_OUTPUT])[IVY_SETTINGS] == "a.xml"


def test_spark_without_a_connector_names_the_pyspark_to_install(spark_home):
    set_spark_version(spark_home, "2.13-4.3.0")
    with pytest.raises(SparkimbError, match=r"Iceberg .* Spark 4\.3\.0.*'pyspark==4\.1\.\*'"):
        configure_connectors({}, [Location("out", "iceberg")])


@pytest.mark.parametrize(
    ("format_name", "expected"),
    [
        ("Delta", [DELTA_PACKAGE, DELTA_EXTENSION, DELTA_CATALOG]),
        ("iceberg", [ICEBERG_PACKAGE, "IcebergSparkSessionExtensions"]),
        ("s3a", ["org.apache.hadoop:hadoop-aws"]),
        ("avro", ["org.apache.spark:spark-avro_2.13:4.1.4"]),
        ("hudi", ["hudi connector for Spark 4.1.4"]),
    ],
)
def test_remedy_names_what_to_install(format_name, expected):
    remedy = describe_missing_connector(format_name, "4.1.4")
    assert [text for text in expected if text not in remedy] == []


def test_docs_list_every_coordinate():
    page = (Path(__file__).parents[2] / "docs/connectors.md").read_text()
    coordinates = [
        item for connector in CONNECTORS.values() for item in connector.coordinates.values()
    ]
    assert [item for item in coordinates if item not in page] == []

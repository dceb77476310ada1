<?xml version="1.0" encoding="UTF-8"?>
<!-- The connectors that tests/lake needs. scripts/install-lake copies them; nothing is built. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>sparkimb</groupId>
  <artifactId>lake-test-connectors</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <!-- The versions match the PySpark of the `lake` extra in pyproject.toml. -->
  <dependencies>
    <dependency>
      <groupId>io.delta</groupId>
      <artifactId>delta-spark_4.1_2.13</artifactId>
      <version>4.4.1</version>
    </dependency>
    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-spark-runtime-4.1_2.13</artifactId>
      <version>1.12.0</version>
    </dependency>
    <dependency>
      <!-- Must equal the version of hadoop-client-api in PySpark's jars directory. -->
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-aws</artifactId>
      <version>3.4.2</version>
    </dependency>
    <dependency>
      <groupId>org.postgresql</groupId>
      <artifactId>postgresql</artifactId>
      <version>42.7.15</version>
    </dependency>
  </dependencies>
</project>

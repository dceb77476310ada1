"""The baseline of the command: `bare_script.py MASTER OUTPUT INPUT EXTRA_FILE...`."""

import sys

from pyspark.sql import SparkSession

if __name__ == "__main__":
    master, output_path, input_directory, *extra_files = sys.argv[1:]
    with SparkSession.builder.master(master).getOrCreate() as spark:
        df = spark.read.parquet(input_directory)
        df.union(spark.read.schema(df.schema).parquet(*extra_files)).write.parquet(output_path)

"""Column batches on the driver or in Spark: datasets, shuffles and storage."""

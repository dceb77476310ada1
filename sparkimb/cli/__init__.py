"""The `sparkimb` command: argument parsing, Spark session setup and one module per job."""

"""Time sparkimb against baselines and check its results: `python -m benchmarks --help`."""

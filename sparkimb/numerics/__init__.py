"""NumPy and Arrow algorithms. Nothing here imports Spark."""

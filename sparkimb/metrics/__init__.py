"""Exact confusion, ranking and probability metrics, and metric recommendation."""

"""Checks on real executor processes that the computation is distributed."""

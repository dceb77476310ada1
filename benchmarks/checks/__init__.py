"""Checks of results against the baseline, the input or brute force."""

"""Conversion of a user's DataFrame to labeled points, and of the results to a DataFrame."""

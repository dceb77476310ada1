"""Stratified splits and folds, and cross-validated comparison of imbalance methods."""

"""Outlier detectors: isolation forest, one-class SVM and DBSCAN."""

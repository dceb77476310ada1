"""Spark ML stages: a leak-free pipeline, class weights, probability tuning and ensembles."""

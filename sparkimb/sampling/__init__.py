"""The samplers: shared base classes, and one module for each method."""

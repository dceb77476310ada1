"""Typed Params, the mixins that stages share, and persistence."""

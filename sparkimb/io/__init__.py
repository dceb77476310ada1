"""Locations, readers and writers of the tables that jobs work on."""

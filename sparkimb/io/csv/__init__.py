"""CSV dialect detection, validation, reading and writing."""

"""Cells and file names as error messages show them."""


def quote_value(text: str) -> str:
    """Quote a cell or row, truncated to 80 characters."""
    return repr(text if len(text) <= 80 else text[:80] + "...")


def get_file_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]

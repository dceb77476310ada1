"""One write protocol for each kind of destination."""

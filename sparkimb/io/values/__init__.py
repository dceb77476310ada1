"""Numbers, dates and labels that CSV and JSON hold as text."""

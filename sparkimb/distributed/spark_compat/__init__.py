"""Every use of Spark's private API or internal behavior. Each has a test that covers it."""

"""The ops. ``table`` lists their families, and the modules beside it hold what those share."""

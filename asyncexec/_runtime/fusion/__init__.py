"""Running connected elementwise nodes block by block, so that their intermediates stay in cache."""

"""Whole requests: functions and generators off the event loop, admission, and batches."""

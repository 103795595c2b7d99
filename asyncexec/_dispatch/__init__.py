"""Turning a call into nodes. Nothing here knows any one op."""

"""Compiles loops."""

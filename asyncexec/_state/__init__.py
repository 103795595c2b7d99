"""Shared mutable state on one device."""

"""Graphs, traced functions and control flow."""

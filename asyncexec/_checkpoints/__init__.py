"""Saving variables to .npz files, and restoring them."""

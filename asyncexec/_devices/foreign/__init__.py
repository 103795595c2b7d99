"""Running the op table's NumPy kernels on another array library. ``Cuda`` and ``ArrayApi`` share all of this."""

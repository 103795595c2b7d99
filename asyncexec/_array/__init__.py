"""What arrays can do: handles, views and writes, the NumPy protocols, waiting, and users' own ops."""

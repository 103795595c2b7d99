"""One file for each kind of device. Backends know nothing of nodes."""

"""The handle, and the public functions that make, take and wait for handles."""

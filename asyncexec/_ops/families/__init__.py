"""Each module here defines some ops, and its ``FAMILY`` says which functions and methods reach them."""

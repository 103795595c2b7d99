"""Recording what ran where, and showing it."""

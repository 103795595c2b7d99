"""Which device, and which copies: scopes and pure functions."""

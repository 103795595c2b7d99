"""Words that every layer shares: errors, device names, array specs and op definitions."""

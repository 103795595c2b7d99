"""The words that every layer shares: errors, device names, array specs, kernel definitions and thresholds.

It also has the few tools that several layers need, such as the walker of containers and the search for the user's
line. Nothing here imports the rest of the library, starts a thread, or belongs to one executor.
"""

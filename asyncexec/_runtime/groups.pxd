# Compiled only so that no signal handler can run between entering or leaving a group's scope and its block.

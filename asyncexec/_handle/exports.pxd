# Compiled, the callback of a freed copy runs no bytecode, in which Python would raise a Ctrl-C and then ignore it.

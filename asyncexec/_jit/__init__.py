"""``ae.jit``: speeds up a function by rewriting its code, and leaves its arrays as they are.

A function gets a *twin*: a Python copy with the same file, lines, globals and closure, and with *sites* in it. A site
is a loop, a run of array statements or a call. It is off at first, and then costs the test of one flag. The sampler
turns on the sites of the lines where the time goes.

Python is the reference for everything. A site either does all that its statements would have done, with the same
bits, or it touches nothing and the original statements run. So every error and warning is Python's own.

The passes, in order:

1. ``source`` finds the function's syntax tree, and accepts it only if it compiles to the code that is running.
2. ``rewriter`` walks the tree. It hands loops to ``loops``, runs of simple statements to ``statements``, and what
   comes of those to ``calls``.
3. ``twin`` compiles the result, and keeps it.
4. ``sampler`` finds the hot lines while it runs, and ``samples`` turns on their sites.
"""

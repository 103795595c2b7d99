"""Compiles the user's loops, with NumPy's bits.

A *unit* is one loop with the loops inside it, compiled for the types that it met. The twin enters it at the start of a
turn. Native code never raises, warns or calls Python. It checks first and writes last, and whatever it cannot do, such
as a bad index, an overflow or an unknown function, makes it *leave* before that statement. The twin then runs the
statement, and enters again at the next turn. A statement that must write before its last check, because it calls a
function that writes, logs the old values, and they are put back if it leaves.

Every few milliseconds native code *polls*: it takes the interpreter lock, writes back the attributes and lists that it
has changed, runs signal handlers, and leaves if it is cancelled or if what it has read has changed.

The passes, in order:

1. ``flow`` numbers the statements of a nest of loops, and finds the live variables.
2. ``driver`` writes the twin's copy of the nest, which can go on from any of those numbers.
3. ``sites`` decides which loop to compile, and when to give up on one.
4. ``control`` turns the loop into LLVM's text, once for each set of live types. It uses ``expressions``, which uses
   the modules for each kind of value. ``inputs`` notes what must be checked at each entry.
5. ``unit`` has the text compiled, first as a quick draft and then for speed, and ``native`` enters it.
"""

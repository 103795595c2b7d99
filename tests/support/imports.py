"""Running code as if its ``import numpy`` named another module."""

import builtins


def builtins_with_numpy_as(module):
    """For the ``__builtins__`` of the code's globals."""

    def bound_import(name, globals=None, locals=None, fromlist=(), level=0):
        if name == "numpy" or (name in ("numpy.linalg", "numpy.fft", "numpy.random") and fromlist):
            return module if name == "numpy" else getattr(module, name.partition(".")[2])
        return __import__(name, globals, locals, fromlist, level)

    return vars(builtins) | {"__import__": bound_import}

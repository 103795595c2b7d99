"""Compiles the core where there is a C compiler. Without one the same library installs uncompiled."""

import os
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

DIRECTIVES = {
    "annotation_typing": False,  # or a `tuple` would refuse subclasses, and a `float` convert np.float32
    "auto_pickle": False,
    "freethreading_compatible": True,
    "language_level": 3,
}
# The other Python modules mostly call the interpreter, and optimising them further only lengthens the install.
READY_PATH = {"dispatch", "pacing", "ready", "state", "storage"}
JOBS = os.cpu_count() or 1


def sources():
    """Each .pyx, and each Python module that has its types in a .pxd beside it."""
    native = sorted(Path("asyncexec").rglob("*.pyx"))
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        # Threads share the typed modules' fields, and only the interpreter reads those atomically. This one has none.
        return [*native, Path("asyncexec/_jit/entry.py")]
    typed = [path.with_suffix(".py") for path in sorted(Path("asyncexec").rglob("*.pxd"))]
    return native + [path for path in typed if path.exists() and not path.with_suffix(".pyx").exists()]


def extension(path):
    level = "-O2" if path.suffix == ".pyx" or READY_PATH & {path.stem, path.parent.name} else "-O1"
    levels = [] if "-O" in os.environ.get("CFLAGS", "") else [level]
    return Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix()],
        include_dirs=[numpy.get_include(), str(path.parent)],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"), ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
        # No contraction: a fused multiply-add would change bits.
        extra_compile_args=[] if os.name == "nt" else [*levels, "-g0", "-ffp-contract=off"],
    )


class BuildAllOrNone(build_ext):
    """Compiled modules use one another's C layouts, so some of them alone would not import."""

    def run(self):
        self.parallel = JOBS
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.warn(f"asyncexec is installed uncompiled, since compiling failed: {error}")
            for output in self.get_outputs():
                Path(output).unlink(missing_ok=True)
            self.extensions = []


if __name__ == "__main__":
    modules = cythonize(
        list(map(extension, sources())), nthreads=JOBS, compiler_directives=DIRECTIVES, build_dir="build"
    )
    setup(ext_modules=modules, cmdclass={"build_ext": BuildAllOrNone})

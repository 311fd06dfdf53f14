"""The names and modules that a program finds when it starts."""

import builtins
import importlib
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from types import ModuleType

# The order matters, since later names win: `pow` is the built-in, `sub` is operator's.
_IMPLICIT = (
    *("string", "re", "datetime", "collections", "heapq", "bisect", "copy", "math", "random"),
    *("statistics", "itertools", "functools", "operator", "io", "sys", "json"),
)
_DISABLED = {
    os: "kill killpg system putenv fork forkpty setuid chroot getcwd chdir fchdir remove "
    "removedirs rmdir unlink rename renames replace truncate chmod fchmod lchmod chown fchown "
    "lchown lchflags",
    shutil: "rmtree move chown",
    subprocess: "Popen",
    builtins: "quit help",
}
_UNIMPORTABLE = ("ipdb", "joblib", "resource", "psutil", "tkinter")
# The official evaluator has imported these by the time it disables what their import needs.
_IMPORTED_EARLIER = ("numpy", "multiprocessing", "asyncio", "tempfile", "unittest", "concurrent")

RECURSION_LIMIT = 50_000
INT_DIGITS = 50_000


def implicit_imports() -> ModuleType:
    """The module that a program runs in. Built once per worker; each fork has its own copy."""
    module = ModuleType("tmp_sol", "")
    for name in (*_IMPLICIT, "builtins", "typing"):
        exec(f"from {name} import *", vars(module))
    vars(module).update({name: sys.modules[name] for name in _IMPLICIT})
    return module


def warm_up(source: str) -> None:
    """Import, off the program's clock, the slow modules that it names; and fix its luck."""
    for name in _IMPORTED_EARLIER:
        if name in source:
            with suppress(ImportError):
                importlib.import_module(name)
    random.seed(0)
    if "numpy" in sys.modules and "random" in source:
        importlib.import_module("numpy.random").seed(0)


def disable_as_official(module: ModuleType) -> None:
    """Not a defence, which is the sandbox's job: a program that uses these must fail here too."""
    for owner, names in _DISABLED.items():
        vars(owner).update(dict.fromkeys(names.split()))
    vars(module).update(quit=None, help=None)
    sys.modules.update(dict.fromkeys(_UNIMPORTABLE))  # type: ignore[arg-type]

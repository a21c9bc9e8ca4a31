"""Starts a command from a launcher in bin/, and reports missing dependencies."""

import importlib
import sys

from ebph.minimum import REMEDY, shortfall

_PACKAGES = {"ujson": "python3-ujson", "numpy": "python3-numpy"}


def check_python() -> None:
    """End the process with a message if this Python is too old to import the rest of ebpH."""
    problem = shortfall("Python", sys.version.split()[0])
    if problem:
        sys.exit(f"{problem}. {REMEDY}")


def launch(module: str) -> None:
    """Run a module's main(), or exit with the name of the package that is missing."""
    check_python()
    try:
        main = importlib.import_module(module).main
    except ModuleNotFoundError as error:
        if error.name not in _PACKAGES:
            raise
        sys.exit(
            f"ebpH needs the package {_PACKAGES[error.name]}. In a checkout, run `make setup`."
        )
    main()

"""Starts a command from a launcher in bin/, where nothing has checked its dependencies."""

import importlib
import sys

_PACKAGES = {"ujson": "python3-ujson", "daemon": "python3-daemon", "numpy": "python3-numpy"}


def launch(module: str) -> None:
    """Run a module's main(), or say which package it lacks."""
    try:
        main = importlib.import_module(module).main
    except ModuleNotFoundError as error:
        if error.name not in _PACKAGES:
            raise
        sys.exit(
            f"ebpH needs the package {_PACKAGES[error.name]}. In a checkout, run `make setup`."
        )
    main()

"""The oldest software that ebpH runs on. Python 3.6 can import this, to be told it is too old."""

import re

MINIMUM = {"Linux": (6, 1), "Python": (3, 11), "bcc": (0, 26), "libbpf": (1, 0)}
STATED = {name: ".".join(map(str, version)) for name, version in MINIMUM.items()}
REMEDY = (
    "The minimum is " + ", ".join(map(" ".join, STATED.items())) + "; Debian 12 and 13 meet it."
)


def shortfall(name: str, version: str) -> str:
    """A sentence if `version` of the software `name` is too old, and otherwise an empty string."""
    numbers = re.match(r"(\d+)\.(\d+)", version)
    if numbers and tuple(map(int, numbers.groups())) < MINIMUM[name]:
        return f"ebpH needs {name} {STATED[name]} or later, and this is {name} {version}"
    return ""

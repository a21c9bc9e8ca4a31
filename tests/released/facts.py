"""An interface as facts: short strings, grouped by subject. Later versions must keep each fact.

A fact that begins with `needs` is a requirement on the caller. A later version may drop such a
fact, but must not add one.
"""

import json
import re
from collections import defaultdict
from pathlib import Path

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface"))
_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "list",
    dict: "object",
}
# Whether these are null depends on the host, so only their presence is a fact.
_HOST_FIELDS = re.compile(r"(^|\.)(unit|container|login_uid)$|^checks\[\]\.(problem|remedy|note)$")
_LINE_WIDTH = 100


def _walk(value, path):
    yield path, value
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _walk(each, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        is_tuple = {str, list} <= set(map(type, value))
        for place, each in enumerate(value):
            yield from _walk(each, f"{path}[{place if is_tuple else ''}]")


def shape(samples):
    """`PATH: TYPE` for each field in some JSON values, or only `PATH` if it is always null."""
    types = defaultdict(set)
    for path, value in (each for sample in samples for each in _walk(sample, "")):
        known = types[path or "."]
        if value is not None and not _HOST_FIELDS.search(path):
            known.add(_TYPES[type(value)])
    facts = []
    for path, known in sorted(types.items()):
        if "number" in known:
            known.discard("integer")
        facts.append(f"{path}: {' or '.join(sorted(known))}" if known else path)
    return facts


def _implied(fact):
    """A fact and the weaker ones that follow: the field exists, and an integer is a number."""
    return fact, fact.partition(": ")[0], fact.replace(": integer", ": number")


def breaches(released, today):
    """A line for each way in which `today` would break a program written against `released`."""
    lines = []
    for subject, facts in released.items():
        if subject not in today:
            lines.append(f"{subject} is gone")
            continue
        kept = {each for fact in today[subject] for each in _implied(fact)}
        lost = [fact for fact in facts if fact not in kept and not fact.startswith("needs ")]
        added = [fact for fact in today[subject] if fact.startswith("needs ") and fact not in facts]
        lines += [f"{subject} has lost `{fact}`" for fact in lost]
        lines += [f"{subject} now {fact}" for fact in added]
    return lines


def pinned(release, part):
    """The facts of one part of a release's interface."""
    return json.loads((release / f"interface/{part}.json").read_text())


def laid_out(value, indent=""):
    """Readable JSON: a short value takes one line, and longer ones have several items a line."""
    flat, inner = json.dumps(value), indent + "  "
    if not isinstance(value, dict | list) or len(inner + flat) <= _LINE_WIDTH - 20:
        return flat
    if isinstance(value, dict):
        items = [f"{json.dumps(name)}: {laid_out(each, inner)}" for name, each in value.items()]
    else:
        items = [laid_out(each, inner) for each in value]
    lines = items[:1]
    for item in items[1:]:
        joined = f"{lines[-1]}, {item}"
        if len(inner + joined) < _LINE_WIDTH and "\n" not in joined:
            lines[-1] = joined
        else:
            lines.append(item)
    opening, closing = flat[0], flat[-1]
    return f"{opening}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{closing}"

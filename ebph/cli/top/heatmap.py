"""A heat map of a profile's pairs."""

from rich.text import Text

from ebph.text import printable
from ebph.wire import replies

_SHADES = " ░░▒▒▓▓██"
_LEGEND = "░▒▓█ known at 1 to 8 distances   + learnt since normal   X in an incident"


def _by_pair(pairs: replies.Pairs) -> dict[tuple[str, str], set[int]]:
    found: dict[tuple[str, str], set[int]] = {}
    for call, earlier, distances in pairs:
        found.setdefault((call, earlier), set()).update(distances)
    return found


def heat_map(profile: replies.Inspection, anomalous: replies.Pairs, width: int) -> Text:
    """A row for each call, and a column for each earlier call, numbered as the rows are."""
    train, test, flagged = map(_by_pair, (profile["train"], profile["test"], anomalous))
    known = test if profile["status"] in ("normal", "locked") else train
    calls = sorted({call for pair in (*train, *test, *flagged) for call in pair})
    label = max(map(len, calls), default=0) + 5
    cell = 2 if label + 2 * len(calls) <= width else 1
    text = Text(no_wrap=True)
    text.append(f"{printable(profile['path'])} ({profile['status']})\n", "bold")
    text.append(
        f"{_LEGEND}\nEach row is a call; each column is the earlier call with that number.\n"
    )
    numbers = [f"{number:>{len(str(len(calls)))}}" for number in range(1, len(calls) + 1)]
    for digits in zip(*numbers, strict=True):
        text.append(" " * label + "".join(digit.ljust(cell) for digit in digits) + "\n", "dim")
    for number, call in zip(numbers, calls, strict=True):
        text.append(f"{call} {number} ".rjust(label))
        for pair in ((call, earlier) for earlier in calls):
            distances = known.get(pair, set())
            if flagged.get(pair, set()) - distances:
                text.append("X".ljust(cell), "bold bright_white on red")
            elif train.get(pair, set()) - distances:
                text.append("+".ljust(cell), "bold yellow")
            else:
                text.append(_SHADES[len(distances)] * cell, "cyan")
        text.append("\n")
    return text if calls else text.append("It has learnt nothing yet.")

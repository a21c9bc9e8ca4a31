"""How well scores tell attacks from normal traces."""

import bisect
import math
from pathlib import Path
from typing import Any

from ebph.errors import EbphError, UsageError, reason


def _above(ordered: list[int], threshold: int) -> int:
    return len(ordered) - bisect.bisect_right(ordered, threshold)


def evaluate(normal: list[int], attack: list[int], fpr_limit: float) -> dict[str, Any]:
    """The rates when traces are flagged above what at most `fpr_limit` of normal ones exceed."""
    normal, attack = sorted(normal), sorted(attack)
    doubled = sum(bisect.bisect_left(normal, s) + bisect.bisect_right(normal, s) for s in attack)
    threshold = normal[-1 - math.floor(round(len(normal) * fpr_limit, 9))]
    false, true = _above(normal, threshold), _above(attack, threshold)
    levels = [*sorted({*normal, *attack}, reverse=True), -1]
    return {
        "auc": doubled / (2 * len(normal) * len(attack)),
        "detection_at_fpr": true / len(attack),
        "fpr_limit": fpr_limit,
        "threshold": threshold,
        "fpr": false / len(normal),
        "fnr": 1 - true / len(attack),
        "tpr": true / len(attack),
        "tnr": 1 - false / len(normal),
        "alarm_precision": true / (true + false) if true + false else None,
        "roc": [[_above(each, level) / len(each) for each in (normal, attack)] for level in levels],
    }


def plot(result: dict[str, Any], path: Path) -> None:
    """Draw the ROC curve, in the format that the file's name asks for."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        hint = "Install python3-matplotlib, or matplotlib with pip."
        raise EbphError("--plot needs matplotlib", hint) from None
    figure = Figure(figsize=(5, 5), layout="tight")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    label = f"{result['detector']}, AUC {result['auc']:.4f}"
    axes.plot(*zip(*result["roc"], strict=True), label=label)
    axes.plot(result["fpr"], result["tpr"], "o", label=f"score above {result['threshold']}")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(loc="lower right")
    try:
        figure.savefig(path, format=path.suffix[1:].lower() or "png")
    except ValueError:
        raise UsageError(
            f"cannot draw a {path.suffix} file", "Name a .png, .svg or .pdf."
        ) from None
    except OSError as error:
        raise EbphError(f"cannot write {path}: {reason(error)}", "Check its folder.") from None

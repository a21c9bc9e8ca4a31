"""How well scores tell attacks from normal traces."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ebph.errors import EbphError, UsageError, reason


def evaluate(normal: Iterable[int], attack: Iterable[int], fpr_limit: float) -> dict[str, Any]:
    """Detection rates at the lowest threshold that flags at most `fpr_limit` of normal traces.

    The scores of each kind may be given as a Counter.
    """
    normals, attacks = Counter(normal), Counter(attack)
    negatives, positives = normals.total(), attacks.total()
    levels = [*sorted({*normals, *attacks}, reverse=True), -1]

    def above(counts: Counter[int]) -> dict[int, int]:
        totals = itertools.accumulate((counts[level] for level in levels), initial=0)
        return dict(zip(levels, totals, strict=False))

    false_at, true_at = above(normals), above(attacks)
    doubled = sum(count * (2 * true_at[score] + attacks[score]) for score, count in normals.items())
    allowed = math.floor(round(negatives * fpr_limit, 9))
    threshold = min(score for score in normals if false_at[score] <= allowed)
    false, true = false_at[threshold], true_at[threshold]
    return {
        "auc": doubled / (2 * negatives * positives),
        "detection_at_fpr": true / positives,
        "fpr_limit": fpr_limit,
        "threshold": threshold,
        "fpr": false / negatives,
        "fnr": 1 - true / positives,
        "tpr": true / positives,
        "tnr": 1 - false / negatives,
        "alarm_precision": true / (true + false) if true + false else None,
        "roc": [[false_at[level] / negatives, true_at[level] / positives] for level in levels],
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

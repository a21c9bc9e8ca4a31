"""The result of `ebph-admin inspect`, laid out for people."""

import textwrap

from ebph.console import print_fields, print_table
from ebph.text import local_time
from ebph.wire import replies


def _by_pair(pairs: replies.Pairs) -> dict[tuple[str, str], str]:
    return {(call, earlier): ",".join(map(str, found)) for call, earlier, found in pairs}


def print_profile(profile: replies.Inspection, saved: replies.SavedCopy | None = None) -> None:
    """Print the result of `inspect`, and which file it is from if it is a saved copy."""
    train, test = _by_pair(profile["train"]), _by_pair(profile["test"])
    sizes = [sum(len(pair[2]) for pair in pairs) for pairs in (profile["train"], profile["test"])]
    fields = [
        ("Path", profile["path"] + (" (since replaced)" if profile["superseded"] else "")),
        ("Key", profile["key"]),
        ("SHA-256", profile["sha256"] or "unknown"),
        ("Status", profile["status"]),
        ("Own response", profile["own_response"]) if saved else ("Response", profile["response"]),
        ("Calls", f"{profile['count']:,} seen, {profile['train_count']:,} trained on"),
        ("Last new pair", f"{profile['last_mod']:,} calls ago"),
        ("Anomalies", f"{profile['anomalies']:,}"),
        ("Pairs", f"{sizes[0]:,} in training, {sizes[1]:,} in testing"),
    ]
    if profile["missing_since"]:
        fields.append(("File gone since", local_time(profile["missing_since"])))
    if saved:
        fields.insert(0, ("Saved copy", f"{saved['file']}, as of {local_time(saved['time'])}"))
    print_fields(fields)
    print(f"\n{textwrap.fill(profile['outlook'], 80)}")
    if pairs := sorted(train.keys() | test.keys()):
        print()
        print_table(
            ["CALL", "EARLIER CALL", "DISTANCES IN TRAINING", "IN TESTING"],
            ((*pair, train.get(pair, "-"), test.get(pair, "-")) for pair in pairs),
        )

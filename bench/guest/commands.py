"""Running the commands that build an image."""

import subprocess


def run(*command: object, check: bool = True) -> str:
    """The output of a command. If it fails, the error has all that it printed."""
    words = [str(word) for word in command]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if check and result.returncode:
        raise RuntimeError(f"{words} failed: {result.stdout}{result.stderr}")
    return result.stdout

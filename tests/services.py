"""A workload for the live tests: a Python service that runs each line of code that it is sent."""

import json
import subprocess

from tests.harness import wait_for

SOURCE = """
import ctypes, json, mmap, os, shutil, socket, subprocess, sys, threading, time
libc, result = ctypes.CDLL(None, use_errno=True), None
print(flush=True)
for line in sys.stdin:
    result = None
    try:
        exec(json.loads(line))
    except Exception as error:
        result = repr(error)
    print(json.dumps(result), flush=True)
"""


class Service:
    """A child of the test run, and so a tree that is named by its script."""

    def __init__(self, daemon, script, *, within=(), **options):
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(SOURCE)
        self.daemon, self.name, self.folder = daemon, str(script), script.parent
        words = [str(word) for word in (*within, "/usr/bin/python3", "-IS", script)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(words, cwd=self.folder, **pipes, **options)
        self.process.stdout.readline()
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def do(self, code):
        """Run some code in the service. Returns what it put in `result`, or its exception."""
        print(json.dumps(code), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def ask(self, command, **arguments):
        return self.daemon.ask(command, workload=self.name, **arguments)

    def normalize(self):
        self.ask("normalize")

    def baseline(self):
        return self.daemon.ask("baseline", name=self.name)

    def last_names(self, kind):
        """The end of each entry of a kind. The number in pytest's folder is folded."""
        entries = self.baseline()["entries"]
        return {it["object"].rpartition("/")[2] for it in entries if it["kind"] == kind}

    def events(self, kind="new_access"):
        return [it for it in self.daemon.events(kind) if it.get("workload") == self.name]

    def news(self, code=""):
        """Run some code, and return the kind and object of each new access since the last call."""
        assert self.do(code) is None
        self.daemon.status()
        events, before = self.events(), self._seen
        self._seen = len(events)
        return [(event["kind"], event["object"]) for event in events[before:]]

    def incidents(self):
        rows = self.daemon.ask("incidents")
        return [row for row in rows if row["workload"] == self.name and row["accesses"]]

    def wait_until(self, **statuses):
        wait_for(lambda: statuses.items() <= self.baseline()["baseline"].items(), statuses)

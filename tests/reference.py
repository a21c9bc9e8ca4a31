"""What the model says of the arguments that tests/programs/play.c is given.

As a program, it prints the table by which play.c finds arm64's number for one of x86-64.
"""

from ebph.host.architecture import ARCHITECTURE
from ebph.model import calls
from ebph.model import pairs as model_pairs
from ebph.model.calls.architectures import ARM64, X86_64
from ebph.model.profile import Finding, Profile, Rules
from ebph.model.thread import Thread

_PROLOGUE = ("execve", "prctl", "seccomp", "rt_sigaction")
FORK = "fork" if ARCHITECTURE is X86_64 else "clone"
COUNTERS = ("status", "count", "train_count", "last_mod", "anomalies", "limit_progress")


def named(pairs):
    """A set of pairs as `inspect` lists it."""
    return [list(pair) for pair in model_pairs.named(pairs)]


def number(name):
    """How a call is spelt for `play`."""
    return X86_64.number_of(name)


def _own_number(architecture, code):
    """The number of a call, or if there is no such call, a number that has none."""
    codes = architecture.native_codes
    return codes.index(code if code in codes else calls.UNKNOWN)


def _code(word):
    if word.startswith("i"):
        return X86_64.compat_codes[int(word[1:])]
    value = int(word) & 0xFFFFFFFF  # the kernel looks at no more
    if value < calls.NATIVE_CALLS:
        return ARCHITECTURE.native_codes[_own_number(ARCHITECTURE, X86_64.native_codes[value])]
    return calls.X32 if value >> 30 == 1 and ARCHITECTURE is X86_64 else calls.UNKNOWN


class Reference:
    """One executable's profile in the model, and the findings so far."""

    def __init__(self, rules=None):
        self.rules = rules or Rules()
        self.profile = Profile()
        self.findings = []

    def play(self, words):
        thread = Thread(self.profile)
        for name in _PROLOGUE:
            self._call(thread, calls.code_of(name))
        self._block(thread, iter(map(str, words)))

    def anomalies(self):
        return [details for finding, *details in self.findings if finding is Finding.ANOMALY]

    def count(self, finding):
        return sum(each[0] is finding for each in self.findings)

    def assert_matches(self, *inspected):
        expected = {name: getattr(self.profile, name) for name in COUNTERS}
        expected |= {"train": named(self.profile.train), "test": named(self.profile.test)}
        for profile in inspected:
            assert {name: profile[name] for name in expected} == expected

    def _call(self, thread, code):
        if calls.name_of(code) == "rt_sigreturn":
            return
        sequence = [calls.name_of(each) for each in (*thread.window[::-1], code)]
        findings = thread.call(code, self.rules)
        self.findings += [(each, sequence, thread.lfc, thread.score) for each in findings]

    def _block(self, thread, words):
        for word in words:
            if word in (")", "}"):
                return
            if word == "(":
                thread.enter_handler()
                self._block(thread, words)
                thread.leave_handler()
            elif word == "{":
                child = thread.fork()
                self._call(thread, calls.code_of(FORK))
                self._call(child, calls.code_of(FORK))
                self._block(child, words)
                self._call(thread, calls.code_of("wait4"))
            elif word == ".":
                self._call(thread, calls.code_of("write"))
                self._call(thread, calls.code_of("read"))
            else:
                self._call(thread, _code(word))


if __name__ == "__main__":
    print(*(_own_number(ARM64, code) for code in X86_64.native_codes), sep=",")

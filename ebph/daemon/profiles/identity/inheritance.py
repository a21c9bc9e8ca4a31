"""Carrying out what model/succession.py decides, once a file's content is known."""

import dataclasses

from ebph.daemon.outputs import Outputs, now
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.profiles.identity.replacements import Replacements, without_package
from ebph.kernel.profiles import Profiles
from ebph.model import succession
from ebph.model.merger import Learning
from ebph.model.pairs import PairTable
from ebph.model.state import Response, State, awaited_file
from ebph.model.succession import Correction
from ebph.store.format import Executable
from ebph.text import valid_unicode
from ebph.wire import events

_NOTHING: Learning = State(), PairTable()


@dataclasses.dataclass
class Inheritance:
    """Sets the pairs and state that a profile starts from, and reports replaced files."""

    profiles: Profiles
    catalog: Catalog
    outputs: Outputs
    replacements: Replacements
    on_replace: str

    def disinherit(self, entry: Entry) -> None:
        """Empty a new profile that wrongly inherited from an unrelated program."""
        self.restore(entry, _NOTHING)

    def settle_new(self, entry: Entry, predecessor: Entry) -> Executable | None:
        """Correct what a new file inherited.

        Returns the predecessor's file if its content differs.
        """
        origin = self.profiles.origin(entry.ref)
        guessed = origin.parent == predecessor.ref or not predecessor.ref
        while predecessor.merged_into:
            predecessor = predecessor.merged_into
        same_content = _have_same_content(entry, predecessor)
        correction = succession.correction(
            self.on_replace, same_content=same_content, copied=origin.inherited, guessed=guessed
        )
        if not guessed:
            self._pass_on_response(predecessor, entry)
        if correction is Correction.EMPTY:
            self.refill(entry, *_NOTHING)
        elif correction is Correction.COPY_PREDECESSOR and predecessor.ref:
            self.refill(entry, *self.catalog.learning_of(predecessor))
        return self._retire(predecessor, entry)

    def settle_known(self, entry: Entry, predecessor: Entry, *, moved: bool, pid: int) -> None:
        """Handle a file that already has a profile, and has taken another's location or alias."""
        if not predecessor.ref:
            return
        same_content = _have_same_content(entry, predecessor)
        same_name = succession.is_same_name(entry.executable.name, predecessor.executable.name)
        theirs = self.profiles.status(predecessor.ref)
        inherited = succession.takes_over(
            self.on_replace,
            own=self.profiles.status(entry.ref),
            theirs=theirs,
            same_content=same_content,
            same_program=moved or same_name,
        )
        if moved or same_name or same_content:
            self.catalog.link(predecessor, entry)
            self._pass_on_response(predecessor, entry)
        if inherited:
            self.refill(entry, *self.catalog.learning_of(predecessor))
        if theirs.testing and not same_content:
            self.report_replaced(entry, predecessor.executable, pid, inherited=inherited)

    def settle_rewritten(self, entry: Entry) -> None:
        """Handle a file that kept its profile because a rewrite kept its size and mtime."""
        if not succession.inherits(self.on_replace, same_content=False):
            self.refill(entry, *_NOTHING)

    def take_waiting_import(self, entry: Entry, digest: str) -> None:
        """If an import was waiting for a file with this hash, add it to the profile."""
        catalog = self.catalog
        if waiting := catalog.by_ref.get(self.profiles.ref_of(awaited_file(digest))):
            learnings = catalog.learning_of(entry), catalog.learning_of(waiting)
            self.refill(entry, *succession.with_import(*learnings))
            catalog.drop(waiting, into=entry)

    def restore(self, entry: Entry, learning: Learning) -> None:
        """Replace a new profile's pairs, state and response."""
        self.profiles.set_response(entry.ref, learning[0].response)
        self.refill(entry, *learning)

    def refill(self, entry: Entry, state: State, pairs: PairTable) -> bool:
        """Replace a profile's pairs and state, but not its response. False if out of memory."""
        state = dataclasses.replace(state, response=self.profiles.state(entry.ref).response)
        ref = self.profiles.load(entry.executable.file, state, pairs, entry.executable.ctime)
        if ref:
            self.catalog.rebind(entry, ref)
        else:
            message = f"no memory is left to set up the profile of {entry.executable.path}"
            self.outputs.say("error", f"{message}. Raise max_profiles.")
        return bool(ref)

    def report_created(self, entry: Entry) -> None:
        """Log `profile_created`, for a program that is new or has new content."""
        created: events.ProfileEvent = {"type": "profile_created", "time": now(), **entry.names()}
        self.outputs.emit(created, user=entry.executable.run_by)

    def report_replaced(
        self, entry: Entry, old: Executable, pid: int, *, inherited: bool = True
    ) -> None:
        """Log `executable_replaced`: the file `old` was replaced by one with other content."""
        replaced: events.ExecutableReplaced = {
            "type": "executable_replaced",
            "time": now(),
            **entry.names(),
            "pid": pid,
            "sha256": entry.executable.sha256,
            "old_key": str(old.key),
            "old_path": valid_unicode(old.path),
            "old_sha256": old.sha256,
            "inherited": inherited and succession.inherits(self.on_replace, same_content=False),
            "status": self.profiles.status(entry.ref).value,
            **without_package(),
        }
        self.replacements.report(replaced, entry.executable, old)

    def _pass_on_response(self, predecessor: Entry, entry: Entry) -> None:
        response = self.profiles.state(predecessor.ref).response
        if response is not Response.DEFAULT:
            self.profiles.set_response(entry.ref, response)

    def _retire(self, predecessor: Entry, entry: Entry) -> Executable | None:
        """Link a predecessor to its successor, and drop it if this was only a reinstall.

        Returns the predecessor's file if its content differs.
        """
        old, new = predecessor.executable, entry.executable
        same_content = _have_same_content(entry, predecessor)
        lives_on = succession.may_live_on(old.file, old.location, new.file, new.location)
        if predecessor.ref:
            self.catalog.link(predecessor, entry)
        if lives_on or not same_content:
            self.report_created(entry)
        elif predecessor.ref:
            self.catalog.drop(predecessor, into=entry)
        return None if same_content else old


def _have_same_content(entry: Entry, other: Entry) -> bool:
    digest = entry.executable.sha256
    return digest is not None and digest == other.executable.sha256

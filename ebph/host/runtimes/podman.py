"""Podman, which keeps names in its storage's JSON files, and health checks in its database."""

import json
import sqlite3
from contextlib import closing, suppress

from ebph.host.runtimes.store import Store, field, health_command, parse, text, words
from ebph.model.workloads.containers import Command, Description, Names

_DRIVERS = "overlay", "vfs", "btrfs", "zfs"
_LISTS = "containers.json", "volatile-containers.json"
_CHECKS = "healthcheck", "startupHealthCheck"
_MAX_CONFIG_BYTES = 1 << 20


def parse_list(containers: object, container: str) -> Names | None:
    """A container's names, from the content of a containers.json."""
    for each in containers if isinstance(containers, list) else ():
        if field(each, "id") == container:
            about = parse(field(each, "metadata"))
            renamed = {"name": next(iter(words(field(each, "names"))), None)}
            return Names(text(renamed, "name") or text(about, "name"), text(about, "image-name"))
    return None


def find_in_bolt(database: bytes, container: str) -> object:
    """A container's settings in BoltDB, used before Podman 4.8. It stores values contiguously."""
    at = database.find(b'"id":"%s","name":' % container.encode())
    start = database.rfind(b'{"spec":', 0, max(at, 0))
    if start < 0:
        return None
    with suppress(ValueError, RecursionError):
        piece = database[start : start + _MAX_CONFIG_BYTES].decode(errors="replace")
        config = json.JSONDecoder().raw_decode(piece)[0]
        return config if field(config, "id") == container else None
    return None


def _find_in_sqlite(store: Store, container: str) -> object:
    """Takes no lock, since that could block Podman. So it may fail while Podman is writing."""
    with (
        suppress(OSError, sqlite3.Error),
        store.opened("db.sql") as path,
        closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database,
    ):
        rows = database.execute("SELECT JSON FROM ContainerConfig WHERE ID = ?", (container,))
        return next((parse(config) for (config,) in rows), None)
    return None


def _health_checks(store: Store, container: str) -> list[Command] | None:
    if store.owner:  # a user's database is untrusted
        return None
    config = _find_in_sqlite(store, container)
    config = config or find_in_bolt(store.read("libpod/bolt_state.db"), container)
    commands = (health_command(field(config, name)) for name in _CHECKS)
    return list(filter(None, commands)) if config else None


def describe(store: Store, container: str) -> Description | None:
    """A container's details, if the store is Podman's and has the container."""
    for name in (f"{driver}-containers/{it}" for driver in _DRIVERS for it in _LISTS):
        if names := parse_list(store.load(name), container):
            return Description(names, _health_checks(store, container))
    return None

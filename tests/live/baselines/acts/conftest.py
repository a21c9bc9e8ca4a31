from tests.live.baselines.changes.conftest import top  # noqa: F401


def alarms(service, code=""):
    """Run some code, and return the workload's open incidents above `low`."""
    assert service.do(code) is None
    return [it for it in service.incidents() if it["severity"] != "low" and it["state"] == "open"]


def objects(incidents):
    return [each["object"].rpartition("/")[2] for it in incidents for each in it["accesses"]]


def decoy(folder, name, mode=0o600):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("a decoy\n")
    path.chmod(mode)
    return path


ON_TERMINAL = """
keyboard, terminal = os.openpty()
os.write(keyboard, b'exit\\n')
subprocess.run(['sh'], stdin=terminal, stderr=subprocess.DEVNULL)
"""
TRACE_ME = "(pid := os.fork()) or os._exit(libc.ptrace(0, 0, 0, 0)); os.waitpid(pid, 0)"

"""Runs the daemon's process, from locking the pid file to the final save."""

import asyncio
import contextlib
import faulthandler
import os
import resource
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from ebph.daemon.api.caller import Caller
from ebph.daemon.api.overrides import Overrides
from ebph.daemon.api.routing import Routes
from ebph.daemon.api.server import Server
from ebph.daemon.api.table import build_routes
from ebph.daemon.app import App, lock_state_folder
from ebph.daemon.memory import keep_collections_short
from ebph.daemon.outputs import Outputs, now
from ebph.daemon.service import pidfile, priority
from ebph.daemon.service.liveness import Liveness
from ebph.daemon.service.options import Options
from ebph.daemon.service.terminal import Terminal
from ebph.errors import EbphError, reason
from ebph.host import systemd
from ebph.host.root import HOST
from ebph.kernel.program import Scope
from ebph.paths import Paths
from ebph.wire.event_types import log_line
from ebph.wire.events import Message
from ebph.wire.requests import Request

_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
_STANDARD_ERROR = 2
# The loop releases the GIL at each system call. If a worker is computing, the loop waits this long
# to get it back.
_GIL_SECONDS = 0.001


def run(paths: Paths, options: Options, on_ready: Callable[[], None]) -> None:
    """Monitor until told to stop."""
    os.umask(0o022)
    faulthandler.enable(file=_STANDARD_ERROR)  # systemd's watchdog sends SIGABRT
    sys.setswitchinterval(_GIL_SECONDS)
    keep_collections_short()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # four perf buffers for each CPU
    pid_file = pidfile.claim(paths)
    try:
        options.record(paths)
        # Not asyncio.run(), which at the end would wait for a worker on a hung mount.
        with contextlib.ExitStack() as cleanup:
            asyncio.new_event_loop().run_until_complete(_serve(paths, options, on_ready, cleanup))
    except EbphError as error:
        pidfile.leave_error(pid_file, error.message)
        raise
    except OSError as error:
        if os.environ.get("EBPH_DEBUG"):
            traceback.print_exc()
        place = f" on {error.filename}" if error.filename else ""
        raise EbphError(f"failed{place}: {reason(error)}", "Run `ebph-admin doctor`.") from None
    finally:
        Options.forget(paths)
        paths.pid_file.unlink(missing_ok=True)


async def _serve(
    paths: Paths, options: Options, on_ready: Callable[[], None], cleanup: contextlib.ExitStack
) -> None:
    loop = asyncio.get_running_loop()
    ending: asyncio.Queue[BaseException | None] = asyncio.Queue()
    signals: asyncio.Queue[tuple[int, Caller]] = asyncio.Queue()
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # before there is another thread
    usual_nice, liveness = priority.raise_priority(), Liveness(loop)
    threading.Thread(target=_await_signals, args=(loop, signals, liveness), daemon=True).start()

    scope, lock = Scope(options.under, options.cgroup), await lock_state_folder(paths)
    app = App(paths, options.sources(paths), scope, lock)
    liveness.events_handled = lambda: app.dispatcher.handled
    overrides = Overrides(paths.overrides, [options.config, options.overrides])
    outputs, routes = app.outputs, build_routes(app, overrides)
    loop.set_exception_handler(lambda _loop, context: _report_fault(outputs, context))
    if sys.stdout.isatty() or HOST:  # a container's output is its log
        terminal = cleanup.enter_context(contextlib.closing(Terminal()))
        outputs.subscribers.add(lambda event, _line: terminal.show(log_line(event)))
    server = Server(routes, paths)
    await app.start(on_fault=ending.put_nowait)
    try:
        await _repeat_commands(routes, outputs, await overrides.recover())
        await server.open()
        await outputs.written()
        priority.restore_priority(usual_nice)
        systemd.notify("READY=1")
        on_ready()
        signal_task = loop.create_task(_handle_signals(routes, outputs, signals, ending))
        threading.Thread(target=liveness.feed_watchdog, daemon=True).start()
        fault = await ending.get()
        systemd.notify("STOPPING=1")
        if fault:
            _report_fault(outputs, {"exception": fault})
        else:
            overrides.end()
        signal_task.cancel()
    finally:
        server.close()
        await app.stop()
    if fault:
        raise EbphError(f"stopped after an internal error: {fault!r}", "Its log has the details.")


async def _repeat_commands(routes: Routes, outputs: Outputs, requests: list[Request]) -> None:
    """Repeat the commands that were in force when the previous daemon crashed or was killed."""
    if requests:
        outputs.say("daemon", "The previous daemon died, so its commands are being repeated")
    for request in requests:
        try:
            await routes.answer(request, Caller.of(os.getpid(), os.getuid()))
        except EbphError as error:
            outputs.say("error", f"A command could not be repeated: {error}")


def _report_fault(outputs: Outputs, context: dict[str, Any]) -> None:
    fault = context.get("exception")
    trace = "".join(traceback.format_exception(fault)) if fault else ""
    message = f"Internal error: {fault or context['message']!r}"
    outputs.emit(Message(type="error", time=now(), message=message, trace=trace))


def _await_signals(
    loop: asyncio.AbstractEventLoop, signals: asyncio.Queue[tuple[int, Caller]], liveness: Liveness
) -> None:
    """Queue each signal with its sender, which a Python signal handler could not find out."""
    while True:
        info = signal.sigwaitinfo(_SIGNALS)
        caller = Caller.of(info.si_pid, info.si_uid)
        loop.call_soon_threadsafe(signals.put_nowait, (info.si_signo, caller))
        if info.si_signo != signal.SIGHUP:
            liveness.exit_if_hung()


async def _handle_signals(
    routes: Routes,
    outputs: Outputs,
    signals: asyncio.Queue[tuple[int, Caller]],
    ending: asyncio.Queue[BaseException | None],
) -> None:
    async def reload(caller: Caller) -> None:
        with contextlib.suppress(EbphError):  # the error has been logged
            await routes.answer({"command": "reload"}, caller)

    async with asyncio.TaskGroup() as reloads:  # a reload that hangs must not delay a stop
        while (received := await signals.get())[0] == signal.SIGHUP:
            reloads.create_task(reload(received[1]))
        outputs.emit(received[1].did("stop", "Told to stop"))
        ending.put_nowait(None)

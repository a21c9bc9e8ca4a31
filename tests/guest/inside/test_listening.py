"""The socket server on Debian 13's Python, whose asyncio looks at a socket's address."""

import asyncio
from contextlib import ExitStack, contextmanager

from ebph.daemon.api.server import Server
from ebph.paths import Paths


def test_it_opens_though_another_thread_takes_the_descriptor_of_its_folder(tmp_path):
    class BusyPaths(Paths):
        @contextmanager
        def socket_address(self):
            with super().socket_address() as address:
                yield address
            files.enter_context(open(__file__))  # noqa: SIM115

    async def open_and_close():
        await (server := Server(None, paths)).open()
        assert paths.socket.is_socket()
        server.close()

    paths = BusyPaths(tmp_path)
    paths.socket.parent.mkdir(parents=True)
    with ExitStack() as files:
        asyncio.run(open_and_close())

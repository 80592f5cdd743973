"""A viser server that shows its pictures of people to its own page only."""

import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from http import HTTPStatus
from io import StringIO
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import websockets.asyncio.server as sockets
from viser import ViserServer

from mvh_models.errors import UserError


class PrivateServer(ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """viser would open a public tunnel at any client's request."""


def _is_loopback(name: str | None) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name or "").is_loopback
    except ValueError:
        return False


def _is_own_page(request: Any, local: bool) -> bool:
    """A browser lets any site open a socket to loopback, or point its own name there. Both show in the headers."""
    host = request.headers.get("Host", "")
    same_origin = urlsplit(request.headers.get("Origin", f"//{host}")).netloc == host
    return same_origin and (not local or _is_loopback(urlsplit(f"//{host}").hostname))


@contextmanager
def serving(host: str, port: int) -> Iterator[ViserServer]:
    try:
        socket.create_server((host, 0)).close()
    except OSError as error:
        raise UserError(f"Cannot serve on host={host} ({error.strerror}). Give an address of this machine.") from None
    serve = sockets.serve

    def guarded(*arguments: Any, process_request: Any, **options: Any) -> Any:
        def answer(connection: Any, request: Any) -> Any:
            if _is_own_page(request, _is_loopback(host)):
                return process_request(connection, request)
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that mvh view printed.\n")

        return serve(*arguments, process_request=answer, **options)

    with patch.object(sockets, "serve", guarded), redirect_stdout(StringIO()):  # viser has no setting for either.
        server = PrivateServer(host, port, "mvh view", verbose=False)
    try:
        server.gui.configure_theme(show_share_button=False, show_logo=False, control_width="large")
        yield server
    finally:
        server.stop()

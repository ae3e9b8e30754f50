"""Serve the page to browsers on this machine, and to no other site that they have open."""

import socket
from contextlib import suppress
from functools import partial

from nicegui import app, ui
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from netsim.core.errors import InputError
from netsim.stepping.simulation import Simulation
from netsim.ui.view.frames import drawing
from netsim.ui.view.page import Page
from netsim.ui.view.player import Player

HOST = "127.0.0.1"


class OwnOrigin:
    """Refuses requests and sockets from other sites, which the browser would otherwise let reach a local port."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app, self.hosts = app, {name if port == 80 else f"{name}:{port}" for name in (HOST, "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._is_own(Headers(scope=scope)):
            await self.app(scope, receive, partial(_unframed, send))
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse("netsim serves only its own page.", 403)(scope, receive, send)

    def _is_own(self, headers: Headers) -> bool:
        own = f"http://{headers.get('host')}"
        return headers.get("host") in self.hosts and headers.get("origin", own) == own


async def _unframed(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        MutableHeaders(scope=message)["X-Frame-Options"] = "DENY"
    await send(message)


def serve(simulation: Simulation, port: int, show: bool) -> bool:
    """Serve until Ctrl-C, on a port or on any free one for 0. Return whether the run went without failing."""
    graph, player = drawing(simulation), Player(simulation)
    try:
        with socket.create_server((HOST, port)) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        raise InputError(f"--port {port} cannot be used ({error.strerror}); leave it out to get a free one.") from None

    @ui.page("/", title="netsim")
    def page() -> None:
        Page(player, graph)

    app.add_middleware(OwnOrigin, port=port)
    app.on_startup(player.play_forever)
    app.on_startup(lambda: print(f"The view is at http://{HOST}:{port}/ until you press Ctrl-C.", flush=True))
    with suppress(KeyboardInterrupt):
        ui.run(host=HOST, port=port, show=show, reload=False, show_welcome_message=False, reconnect_timeout=30)
    return not player.failed

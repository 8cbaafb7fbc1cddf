import asyncio
import socket

import uvicorn
from starlette.responses import Response

from jobcast.serving import connections


def test_a_client_that_stalls_is_dropped_but_not_one_that_waits_for_its_answer(monkeypatch):
    monkeypatch.setattr(connections, "STALLED_SECONDS", 0.2)
    dropped = asyncio.Event()

    async def app(scope, receive, send):
        await dropped.wait()
        await Response()(scope, receive, send)

    async def ask(listener):
        config = uvicorn.Config(app, http=connections.FairConnection, lifespan="off", log_config=None)
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        streams = []
        for sent in (
            b"GET / HTTP/1.0\r\n\r\n",
            b"",
            b"GET / HT",
            b"PUT / HTTP/1.0\r\nContent-Length: 9\r\n\r\n",
        ):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(sent)
            streams.append((reader, writer))
        assert [await reader.read() for reader, _ in streams[1:]] == [b""] * 3
        dropped.set()
        assert b" 200 " in await streams[0][0].readline()
        for _, writer in streams:
            writer.close()
        server.should_exit = True
        await serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(asyncio.wait_for(ask(listener), 30))

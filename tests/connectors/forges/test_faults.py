"""Tests that every forge copes with bad events, and explains a failed connection."""

import asyncio
import contextlib
import json
import re
from urllib.parse import urlsplit

import pytest

from superagent.connectors.sources.base import Unavailable
from tests.connectors.forges.rig import on
from tests.support import free_port


@contextlib.asynccontextmanager
async def in_front_of(rig, tamper):
    """Serves the forge's API at another port of loopback, and yields the `api_url` there. `tamper` changes answers."""
    api = urlsplit(rig.host.settings["api_url"])

    async def relay(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            request = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", request)
            request += await reader.readexactly(int(length[1]) if length else 0)
            request = re.sub(rb"(?im)^(accept-encoding|connection|if-none-match):.*\n", b"", request)
            answers, upstream = await asyncio.open_connection(api.hostname, api.port)
            with contextlib.closing(upstream):
                upstream.write(request.replace(b"HTTP/1.1\r\n", b"HTTP/1.1\r\nConnection: close\r\n", 1))
                head, _, body = (await answers.read()).partition(b"\r\n\r\n")
            if b"chunked" in head:
                body = b"".join(body.split(b"\r\n")[1::2])
            status, body = tamper(request.split()[1].decode(), int(head.split()[1]), body)
            writer.write(
                b"HTTP/1.1 %d -\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)
            )
            await writer.drain()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{api.path}"


async def test_a_bad_event_or_a_failing_thread_does_not_cost_the_others(rig):
    host, repo = rig.host, rig.repo
    host.open_issue(repo, "lead", "Malformed issue")
    good = host.open_issue(repo, "lead", "Good issue")
    for text in ("Malformed comment", "Good comment"):
        host.comment(repo, "lead", good, text)
    pull, _ = rig.open_pull()
    host.review(repo, "stranger", pull, "approve")
    failing = re.compile(rf"/(pulls|merge_requests)/{str(pull).lstrip('!')}/(reviews|discussions)")

    def spoil(entry):
        malformed = any(str(value).startswith("Malformed") for value in entry.values())
        return entry | {"created_at": "the other day"} if malformed else entry

    def tamper(path, status, body):
        if failing and failing.search(path):
            return 500, b""
        return status, json.dumps(json.loads(body, object_hook=spoil)).encode()

    async with in_front_of(rig, tamper=tamper) as api_url:
        rig.restart(api_url=api_url)
        with pytest.raises(Unavailable, match="answered 500"):
            await rig.poll()
        assert {trigger.text for trigger in rig.store.work()} == {"Good issue", "Good comment", "Fix the total"}
        assert [trigger.drop.count("could not be read") for trigger in rig.store.triggers.values() if trigger.drop] == [
            1,
            1,
        ]
        failing = None
        assert [trigger.text for trigger in await rig.poll()] == ["Approved."]


@on("gitlab")
async def test_each_failed_connection_has_a_remedy(rig, monkeypatch, tmp_path):
    async def fault(api_url):
        rig.restart(api_url=api_url)
        (result,) = await rig.source.check()
        assert not result.ok and "Error" not in result.text
        return result.text

    async with in_front_of(rig, tamper=lambda *_: (200, b"<html>Please sign in</html>")) as api_url:
        assert "sign-in page" in await fault(api_url)
    nowhere = f"https://127.0.0.1:{free_port()}"
    assert "refused. Check api_url and the network" in await fault(nowhere)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert "SSL_CERT_FILE does not name a readable" in await fault(nowhere)

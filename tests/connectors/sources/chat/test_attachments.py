from aiohttp import web
from aiohttp.test_utils import RawTestServer

from superagent.connectors.records import MAX_ATTACHMENTS, Incoming
from superagent.connectors.sources.attachments import Download, File
from superagent.connectors.sources.download import download
from superagent.connectors.sources.parsed import Parsed


def message(text):
    return Incoming(key="1", room="chat:1", thread="1", sender="chat:alice", text=text)


async def test_files_beyond_the_limit_are_named_and_not_fetched():
    fetched = []

    async def fetch(file):
        fetched.append(file)
        return Download(b"boom", "text/plain")

    files = tuple(File(f"{number}.log", "") for number in range(MAX_ATTACHMENTS + 1))
    trigger = await Parsed(message("logs"), files).with_files(fetch)

    assert len(fetched) == len(trigger.attachments) == MAX_ATTACHMENTS
    assert trigger.text == "logs\n[Left out: 10.log (more than 10 files)]"


async def test_a_redirect_to_another_host_is_followed_without_the_token():
    async def store(request):
        return web.Response(text=request.headers.get("Authorization", "no token"))

    async def service(_):
        raise web.HTTPTemporaryRedirect(elsewhere.make_url("/file"))

    async with RawTestServer(store) as elsewhere, RawTestServer(service) as home:
        assert (await download(str(home.make_url("/file")), "secret")).data == b"no token"

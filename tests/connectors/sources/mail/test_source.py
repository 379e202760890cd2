"""Tests the mail Source against real IMAP and SMTP servers."""

import asyncio
import contextlib
import json
import threading
import time
from email.utils import formatdate

import pytest
import trustme

from superagent.config.sources.mail import MailSettings
from superagent.connectors.records import Message
from superagent.connectors.sources.base import RetryLater, Undeliverable
from superagent.connectors.sources.mail import endpoint, imap
from superagent.connectors.sources.mail import source as source_module
from superagent.connectors.sources.mail.imap import Folder
from superagent.connectors.sources.mail.login import Login
from superagent.connectors.sources.mail.parse import parse
from superagent.connectors.sources.mail.source import MailSource
from superagent.util.clock import Clock
from superagent.util.errors import Problem
from tests.fakes.oauth import CLIENT_SECRET, REFRESH_TOKEN, token_service
from tests.servers.mail import ADDRESS, PASSWORD, letter, mail_server, server_context
from tests.servers.proxy import running_proxy
from tests.support import free_port, until

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data:DeprecationWarning")


class Store:
    def __init__(self):
        self.triggers, self.cursor, self.calls = [], None, 0

    async def accept(self, triggers, cursor=None):
        self.triggers += triggers
        self.cursor = json.loads(json.dumps(cursor or self.cursor))
        self.calls += 1

    @contextlib.asynccontextmanager
    async def listening(self, source):
        calls = self.calls
        async with asyncio.TaskGroup() as group:
            task = group.create_task(source.listen(self.cursor, self.accept))
            await until(lambda: self.calls > calls)
            yield
            task.cancel()

    def work(self):
        """Returns the texts that would start work. As in the service, only the first Trigger with a key counts."""
        first = {}
        for trigger in self.triggers:
            first.setdefault(trigger.key, trigger)
        return [trigger.text for trigger in first.values() if not trigger.history]


@pytest.fixture
async def server(monkeypatch):
    async with mail_server(monkeypatch) as server:
        yield server


def settings_of(server, **changes):
    return MailSettings(**server.settings(**changes))


def source_of(server, secrets=None, clock=None, **changes):
    source = MailSource(settings_of(server, **changes), clock or Clock())
    source.keep_secrets_in(secrets)
    return source


def answer(trigger, text="Fixed."):
    return Message(key="a" * 32, room=trigger.room, thread=trigger.thread, text=text, address=trigger.address)


@contextlib.asynccontextmanager
async def relay(port, *, tls=None, deaf=None):
    """Passes bytes on to a port, until `deaf` is set."""

    async def pump(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if not (deaf and deaf.is_set()):
                    writer.write(data)

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as listener:
        yield listener.sockets[0].getsockname()[1]


async def test_a_chain_from_request_to_reply_to_follow_up(server):
    source, store = source_of(server), Store()
    async with store.listening(source):
        request = await server.deliver(letter("Der Preis ist falsch.", subject="Größe", sender="Ada <Ada@Example.com>"))
        [trigger] = await until(lambda: store.triggers)
        key = await source.send(answer(trigger, "Behoben: größer als 0."), uncertain=False)
        [reply] = server.sent
        await server.deliver(letter("Danke", answers=reply))
        await until(lambda: len(store.triggers) == 2)

    assert (trigger.kind, trigger.room, trigger.sender) == ("mail", f"mail:{ADDRESS}", "mail:ada@example.com")
    assert trigger.addressed and trigger.private and not trigger.history and not trigger.drop
    assert server.recipients == [["ada@example.com"]]
    assert (reply["Message-ID"], reply["In-Reply-To"], reply["Subject"]) == (key, request["Message-ID"], "Re: Größe")
    assert reply["Auto-Submitted"] == "auto-replied"
    assert reply.get_content() == "Behoben: größer als 0.\n"
    assert (store.triggers[1].follows, store.triggers[1].thread) == ((key, trigger.key), trigger.thread)
    assert await server.imap("status", "INBOX", "(UNSEEN)") == [b"INBOX (UNSEEN 2)"]


async def test_a_first_start_reads_history_and_a_restart_catches_up(server, monkeypatch):
    monkeypatch.setattr(source_module, "HISTORY_MAILS", 2)
    store = Store()
    for text in ("too old", "old", "recent"):
        await server.deliver(letter(text, subject=""))
    async with store.listening(source_of(server)):
        pass
    assert [(trigger.text, trigger.history) for trigger in store.triggers] == [("old", True), ("recent", True)]

    async with store.listening(source_of(server)):
        pass
    for text in ("first", "second"):
        await server.deliver(letter(text, subject=""))
    async with store.listening(source_of(server)):
        await until(lambda: len(store.triggers) >= 4)
    assert [trigger.text for trigger in store.triggers] == ["old", "recent", "first", "second"]
    assert store.work() == ["first", "second"]


async def test_a_rebuilt_folder_loses_nothing_and_revives_nothing(server):
    source, store, now = source_of(server, folder="Agent"), Store(), time.time()
    await server.imap("create", "Agent")
    async with store.listening(source):
        seen = await server.deliver(letter("seen", subject=""), "Agent", now - 60)
        await until(store.work)
    validity = store.cursor["validity"]

    await server.imap("delete", "Agent")
    await server.imap("create", "Agent")
    await server.deliver(letter("missed", subject=""), "Agent")
    await server.deliver(seen, "Agent")
    await server.deliver(letter("restored"), "Agent", now - 3600)
    await server.deliver(letter("copied today", Date=formatdate(now - 30 * 86_400)), "Agent")
    async with store.listening(source):
        await until(lambda: store.cursor["validity"] != validity)
    assert store.work() == ["seen", "missed"]


async def test_a_huge_or_malformed_mail_does_not_block_the_next(server, monkeypatch):
    monkeypatch.setattr(source_module, "MAX_MAIL_BYTES", 5000)
    monkeypatch.setattr(imap, "BEGINNING_BYTES", 2000)
    huge, deep, store = letter("See the dump"), letter(), Store()
    huge.add_attachment(bytes(10_000), "application", "octet-stream", filename="core")
    deep.set_content("<b>" * 1200, "html")
    async with store.listening(source_of(server)):
        for mail in (huge, deep, letter("next")):
            await server.deliver(mail)
        await until(lambda: len(store.triggers) == 3)
    cut, malformed, following = store.triggers
    assert "See the dump" in cut.text and "Attachments left out" in cut.text and not cut.attachments
    assert "cannot be read" in malformed.text
    assert following.text.endswith("next")


async def test_a_mail_that_the_server_cannot_hand_over_is_set_aside(server):
    source, store = source_of(server), Store()
    async with store.listening(source):
        pass
    await server.deliver(letter("damaged"))
    [file] = [*server.maildir.glob("new/*"), *server.maildir.glob("cur/*")]
    file.chmod(0)
    await server.deliver(letter("next", subject=""))
    for _ in range(3):
        with pytest.raises(Problem, match="FETCH failed"):
            await source.listen(store.cursor, store.accept)
    async with store.listening(source):
        await until(lambda: len(store.triggers) == 2)
    assert "failed 3 times to hand over mail 1" in store.triggers[0].drop and store.triggers[1].text == "next"


async def test_idle_ends_on_new_mail_and_on_cancellation(server):
    async with Folder(settings_of(server), Login(settings_of(server), Clock())) as folder:
        waiting = asyncio.create_task(folder.idle(600))
        await until(lambda: folder._client._idle_tag)
        await server.deliver(letter())
        await asyncio.wait_for(waiting, 20)

        tag, waiting = folder._client._idle_tag, asyncio.create_task(folder.idle(600))
        await until(lambda: folder._client._idle_tag != tag)
        waiting.cancel()
    await until(lambda: not any(thread.name.startswith("imap") for thread in threading.enumerate()), 20)


async def test_a_connection_that_goes_deaf_is_noticed(server, monkeypatch):
    monkeypatch.setattr(imap, "TIMEOUT_SECONDS", 1)
    deaf = asyncio.Event()

    async def go_deaf(triggers, cursor=None):
        deaf.set()

    async with relay(server.imap_port, deaf=deaf) as port:
        with pytest.raises(Problem, match=r"no answer came in time.*and the network"):
            await source_of(server, imap_url=f"imap://127.0.0.1:{port}").listen(None, go_deaf)
    assert deaf.is_set()


async def test_sending_tells_certain_failures_from_uncertain_ones(server, monkeypatch):
    source, message = source_of(server), answer(parse(bytes(letter()), settings_of(server)))
    for stage in ("refuse_recipient", "refuse_data"):
        for refusal, error in (("550 No such user", Undeliverable), ("451 Try later", RetryLater)):
            setattr(server, stage, refusal)
            with pytest.raises(error, match=refusal):
                await source.send(message, uncertain=False)
        setattr(server, stage, None)
    with pytest.raises(RetryLater, match="Check smtp_url"):
        await source_of(server, smtp_url=f"smtp://127.0.0.1:{free_port()}").send(message, uncertain=False)
    with pytest.raises(RetryLater, match="refused the login"):
        await source_of(server, username="somebody").send(message, uncertain=False)
    for unanswerable in (letter(dmarc="fail"), letter(Auto_Submitted="auto-replied"), letter(sender=ADDRESS)):
        with pytest.raises(Undeliverable):
            await source.send(answer(parse(bytes(unanswerable), settings_of(server))), uncertain=False)
    assert server.sent == []

    server.hang_up = True
    with pytest.raises(Problem, match="did not confirm the mail"):
        await source.send(message, uncertain=False)
    key = await source.send(message, uncertain=True)
    assert [mail["Message-ID"] for mail in server.sent] == [key, key]


async def test_check_names_the_setting_to_mend(server, monkeypatch):
    async def faults(**changes):
        return " ".join(finding.text for finding in await source_of(server, **changes).check() if not finding.ok)

    await server.deliver(letter())
    assert [finding.ok for finding in await source_of(server).check()] == [True] * 3
    assert "reported by mx.example.org, but authserv_id is mx.example.net" in await faults(authserv_id="mx.example.net")
    assert "Check folder" in await faults(folder="Nowhere")
    assert "Check imap_url" in await faults(imap_url=f"imap://127.0.0.1:{free_port()}")
    assert "UNSET_PASSWORD is not set" in await faults(password_env="UNSET_PASSWORD")
    monkeypatch.setenv("MAIL_PASSWORD", f"not-{PASSWORD}")
    found = await faults()
    assert found.count("Check username and MAIL_PASSWORD") == 2 and PASSWORD not in found
    assert server.sent == []


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    return tmp_path / "server.pem"


async def test_tls_from_the_first_byte_checks_the_certificate(server, certificate, monkeypatch):
    tls = server_context(certificate)
    async with relay(server.imap_port, tls=tls) as imaps, relay(server.smtp_port, tls=tls) as smtps:
        source = source_of(server, imap_url=f"imaps://127.0.0.1:{imaps}", smtp_url=f"smtps://127.0.0.1:{smtps}")
        assert [finding.ok for finding in await source.check()] == [True, True]
        monkeypatch.delenv("SSL_CERT_FILE")
        assert ["set SSL_CERT_FILE" in finding.text for finding in await source.check()] == [
            True,
            True,
        ]


async def test_beyond_loopback_starttls_is_required(server, certificate, monkeypatch):
    monkeypatch.setattr(endpoint, "_is_loopback", lambda host: False)
    assert ["STARTTLS" in finding.text for finding in await source_of(server).check()] == [True, True]
    with pytest.raises(Problem, match="STARTTLS"):
        await source_of(server).listen(None, Store().accept)
    async with mail_server(monkeypatch, certificate) as secure:
        assert [finding.ok for finding in await source_of(secure).check()] == [True, True]


async def test_mail_goes_through_the_proxy_unless_it_is_exempt_and_never_past_it(server, certificate, monkeypatch):
    async def passes(source):
        return [finding.ok for finding in await source.check()] == [True, True]

    tls = server_context(certificate)
    async with relay(server.imap_port, tls=tls) as imaps, relay(server.smtp_port, tls=tls) as smtps:
        source = source_of(server, imap_url=f"imaps://127.0.0.1:{imaps}", smtp_url=f"smtps://127.0.0.1:{smtps}")
        with running_proxy() as proxy:
            proxy.use(monkeypatch, no_proxy="example.org,127.0.0.1")
            assert await passes(source) and proxy.hosts == []
            proxy.use(monkeypatch)
            assert await passes(source_of(server)) and proxy.hosts == []  # Without TLS, no proxy sees the password.
            assert await passes(source) and proxy.hosts == [f"127.0.0.1:{imaps}", f"127.0.0.1:{smtps}"]
            nowhere, _ = await source_of(server, imap_url=f"imaps://127.0.0.1:{free_port()}").check()
            assert "failed (500" in nowhere.text
        assert ["refused. Check HTTPS_PROXY" in finding.text for finding in await source.check()] == [True, True]


class SkippingClock(Clock):
    skipped = 0

    def now(self):
        return super().now() + self.skipped


@pytest.fixture
async def oauth(certificate, monkeypatch):
    """Yields a token service and mail servers that accept its tokens. No password is set."""
    async with (
        token_service(ADDRESS, server_context(certificate)) as service,
        mail_server(monkeypatch, certificate, service) as server,
    ):
        monkeypatch.delenv("MAIL_PASSWORD")
        monkeypatch.setenv("MAIL_CLIENT_SECRET", CLIENT_SECRET)
        monkeypatch.setenv("MAIL_REFRESH_TOKEN", REFRESH_TOKEN)
        monkeypatch.setattr(endpoint, "_is_loopback", lambda host: False)
        yield service, server


async def test_oauth_reads_and_sends_across_a_tokens_expiry_and_through_the_proxy(oauth, monkeypatch, tmp_path):
    (service, server), clock, store = oauth, SkippingClock(), Store()
    source = source_of(server, tmp_path, clock, oauth=service.google)
    with running_proxy() as proxy:
        proxy.use(monkeypatch)
        async with store.listening(source):
            assert all(finding.ok for finding in await source.check()) and service.issued == 1
            service.valid.clear()
            clock.skipped = 3600
            await server.deliver(letter())
            [trigger] = await until(lambda: store.triggers)
            await source.send(answer(trigger), uncertain=False)
        assert {int(host.rpartition(":")[2]) for host in proxy.hosts} == {
            service.port,
            server.imap_port,
            server.smtp_port,
        }
        assert service.issued == 2 and len(server.sent) == 1

        restarted = source_of(server, tmp_path, oauth=service.google)
        assert all(finding.ok for finding in await restarted.check()), "it knows the rotated refresh token"


async def test_oauth_faults_name_their_remedy(oauth, monkeypatch, tmp_path):
    async def faults(source):
        return [finding.text for finding in await source.check() if not finding.ok]

    service, server = oauth
    microsoft = source_of(server, oauth=service.microsoft)
    assert await faults(microsoft) == []
    service.valid.clear()
    [revoked] = await faults(microsoft)  # IMAP is refused, and SMTP then gets a new token.
    assert "that the OAuth app may use this mailbox" in revoked
    service.valid.clear()
    message = answer(parse(bytes(letter()), settings_of(server)))
    with pytest.raises(RetryLater, match="refused the login"):
        await microsoft.send(message, uncertain=False)
    await microsoft.send(message, uncertain=False)

    assert (
        "check token_url, grant and scope"
        in (await faults(source_of(server, oauth=service.microsoft | {"scope": ""})))[0]
    )
    for variable, remedy in (("MAIL_REFRESH_TOKEN", "put a new one in"), ("MAIL_CLIENT_SECRET", "the secret in")):
        monkeypatch.setenv(variable, "no-longer-valid")
        fault, _ = await faults(source_of(server, tmp_path, oauth=service.google))
        assert f"{remedy} {variable}" in fault and "no-longer-valid" not in fault


@pytest.mark.parametrize(
    ("url", "port", "security"),
    [
        ("imaps://mail.example.org", 993, "tls"),
        ("imap://localhost.example.org", 143, "starttls"),
        ("imap://localhost:1143", 1143, "none"),
        ("imap://[::1]", 143, "none"),
    ],
)
def test_only_loopback_goes_without_tls(url, port, security):
    settings = MailSettings(address=ADDRESS, imap_url=url, smtp_url="smtp://localhost", authserv_id="mx")
    server = endpoint.Endpoint.of(settings.imap_url)
    assert (server.port, server.security) == (port, endpoint.Security[security.upper()])

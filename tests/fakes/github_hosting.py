"""Provides what the GitHub and GitLab fakes both need: a server in its own thread, and real git repositories."""

import asyncio
import contextlib
import functools
import os
import re
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import uvicorn
from starlette.responses import Response


class _Server(uvicorn.Server):
    """Stops as soon as `stopping` is set. Uvicorn's own way takes a fifth of a second, which every test would pay."""

    def __init__(self, config):
        super().__init__(config)
        self.stopping = threading.Event()

    async def main_loop(self):
        await asyncio.to_thread(self.stopping.wait)

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.gather(*self.server_state.tasks, return_exceptions=True)


@contextlib.contextmanager
def hosting(make_fake, make_application):
    """Serves a fake at two ports. It is made from its URL, its log storage's URL, a folder and a webhook sender."""
    with (
        tempfile.TemporaryDirectory(prefix="forge-") as root,
        _listener() as site,
        _listener() as storage,
        ThreadPoolExecutor(1) as courier,
    ):
        url, storage_url = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in (site, storage))
        fake = make_fake(url, storage_url, Path(root), courier)
        config = uvicorn.Config(make_application(fake), log_config=None, lifespan="off", ws="none", date_header=False)
        server = _Server(config)
        thread = threading.Thread(target=server.run, args=([site, storage],), daemon=True)
        thread.start()
        try:
            yield fake
        finally:
            courier.shutdown(wait=False, cancel_futures=True)
            server.stopping.set()
            thread.join()


def _listener():
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Otherwise each answer waits 40 ms for an ACK.
    return listener


def post(url, body, headers):
    """Sends a webhook, and returns the answer's status, or 0 if there was none."""
    try:
        with httpx2.Client(timeout=10, trust_env=False, verify=False) as http:  # Plain HTTP needs no certificates.
            return http.post(url, content=body, headers=headers).status_code
    except httpx2.TransportError:
        return 0


def in_repo(helper):
    """Wraps a helper so that it runs under the lock and gets the repository in place of its name."""

    @functools.wraps(helper)
    def locked(self, repo, *arguments, **options):
        with self.lock:
            return helper(self, self.site.repo(repo), *arguments, **options)

    return locked


class BareRepository:
    def __init__(self, path, hidden):
        self.path, self.branches = path, {}
        self.merged_tree = functools.cache(self._merged_tree)
        self.history = functools.cache(self._history)
        # Nearly every test makes one, so it spares the processes for `git init` and for listing refs.
        for folder in ("objects", "refs/heads"):
            (path / folder).mkdir(parents=True)
        (path / "HEAD").write_text("ref: refs/heads/main\n")
        (path / "config").write_text(
            f"[core]\nbare = true\nfsync = none\n[receive]\nhideRefs = {hidden}\nautogc = false\n"
        )

    def notice_push(self, pusher):
        heads = self.path / "refs/heads"
        files = sorted(file for file in heads.rglob("*") if file.is_file())
        self.branches = {str(file.relative_to(heads)): file.read_text().strip() for file in files}

    def serve(self, request, body, rest, login):
        """Answers one request of git's smart HTTP. `rest` is its path after the repository's."""
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "PATH_INFO": f"/{self.path.name}{rest}",
            "QUERY_STRING": request.url.query,
            "REQUEST_METHOD": request.method,
            "REMOTE_USER": login,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "CONTENT_LENGTH": str(len(body)),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(content, int(headers.pop("Status", "200")[:3]), headers)

    def git(self, *arguments, stdin=None, author="forge"):
        environment = {"PATH": os.environ["PATH"], "GIT_DIR": str(self.path), "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ("AUTHOR", "COMMITTER"):
            environment |= {f"GIT_{role}_NAME": author, f"GIT_{role}_EMAIL": f"{author}@example.com"}
        run = subprocess.run(["git", *arguments], input=stdin, env=environment, capture_output=True, check=True)
        return run.stdout.decode()

    def commit(self, user, branch, files, message):
        def data(text):
            return b"data %d\n%s\n" % (len(text.encode()), text.encode())

        script = f"commit refs/heads/{branch}\ncommitter {user} <{user}@example.com> now\n".encode() + data(message)
        if parent := self.branches.get(branch) or self.branches.get("main"):
            script += f"from {parent}\n".encode()
        for path, text in files.items():
            script += f"M 644 inline {path}\n".encode() + data(text)
        self.git("fast-import", "--quiet", "--date-format=now", stdin=script)
        self.notice_push(user)
        return self.branches[branch]

    def patches(self, base, head):
        """Returns the hunks of each file that `head` changes since it left `base`."""
        paths = filter(None, self.git("diff", "--name-only", "-z", f"{base}...{head}").split("\0"))
        return {path: "@@" + self.git("diff", f"{base}...{head}", "--", path).partition("\n@@")[2] for path in paths}

    def hunks(self, base, head, path):
        """Returns the range of new lines that each hunk of a file shows."""
        headers = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", self.patches(base, head).get(path, ""), re.MULTILINE)
        return [range(int(start), int(start) + int(length or 1)) for start, length in headers]

    def _history(self, commit):
        """Returns the parents of each commit up to this one, newest first."""
        lines = map(str.split, self.git("rev-list", "--parents", commit).splitlines())
        return {each: parents for each, *parents in lines}

    def _merged_tree(self, base, head):
        try:
            return self.git("merge-tree", "--write-tree", base, head).strip()
        except subprocess.CalledProcessError as error:
            if error.returncode != 1:
                raise
            return None

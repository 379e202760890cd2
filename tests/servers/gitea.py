"""Runs a real Gitea on loopback, and acts as its users. `tests.fakes.github.FakeGitHub` has the same helpers.

with running_gitea() as forge:
    repo = forge.add_repo("acme/shop", {"shop.py": "..."})
    forge.open_issue(repo, "lead", "Totals are wrong", "@agent please look")
"""

import base64
import contextlib
import os
import pwd
import shutil
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx2

from tests.support import free_port, program

CONFIG = """
RUN_USER = {user}
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[api]
MAX_RESPONSE_ITEMS = {page_size}
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
REPO_INDEXER_ENABLED = false
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
PASSWORD = "only-for-tests"
VERDICTS = {"approve": "APPROVED", "request_changes": "REQUEST_CHANGES", "comment": "COMMENT"}


@contextlib.contextmanager
def running_gitea(page_size=50):
    """Starts with the accounts `agent`, `lead` and `stranger`."""
    binary = program("gitea")
    with tempfile.TemporaryDirectory(prefix="gitea-") as home:
        port = free_port()
        account = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())  # Gitea refuses root.
        config = Path(home, "app.ini")
        config.write_text(CONFIG.format(user=account.pw_name, home=home, port=port, page_size=page_size))
        options = {"cwd": home, "env": {"HOME": home, "USER": account.pw_name, "PATH": os.environ["PATH"]}}
        if os.getuid() == 0:
            binary = shutil.copy(binary, home)  # Other accounts may be unable to read the checkout.
            for path in (home, config):
                os.chown(path, account.pw_uid, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        gitea = [binary, "--config", config]
        url, log = f"http://127.0.0.1:{port}", Path(home, "output")
        with log.open("w") as output:
            server = subprocess.Popen([*gitea, "web"], stdout=output, stderr=output, **options)
        try:
            with httpx2.Client(base_url=f"{url}/api/v1/", timeout=60, trust_env=False) as http:
                _wait(lambda: server.poll() is not None or _answers(http))
                assert server.poll() is None, log.read_text()
                create = f"admin user create --admin --username root --password {PASSWORD} --email root@example.com"
                subprocess.run([*gitea, *create.split()], check=True, capture_output=True, **options)
                yield Gitea(url, http)
        finally:
            server.kill()
            server.wait()


def _answers(http):
    with contextlib.suppress(httpx2.TransportError):
        return http.get("version").is_success


def _wait(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "Gitea did not get there in time"
        time.sleep(0.05)
    return value


class Gitea:
    name = "gitea"
    agent = "agent"
    webhook_secret = "gitea-webhook-secret"

    def __init__(self, url, http):
        self.url = url
        self._http = http
        self._accounts = set()
        self._root_token = self.token("root", ["all"])
        for login in (self.agent, "lead", "stranger"):
            self.add_user(login)
        self.settings = {"api_url": f"{url}/api/v1"}
        token = self.token(self.agent, ["write:repository", "write:issue", "read:user"])
        self.environment = {"GITEA_TOKEN": token, "GITEA_WEBHOOK_SECRET": self.webhook_secret}

    # These helpers set the forge up.

    def add_user(self, login):
        account = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
        self.call("POST", "admin/users", **account, must_change_password=False)
        self._accounts.add(login)

    def add_repo(self, repo, files=None, private=False):
        """Makes a repository whose branch `main` holds `files`. `lead` and the agent may write to it."""
        owner, name = repo.split("/")
        if owner not in self._accounts:
            self.call("POST", "orgs", username=owner)
            self._accounts.add(owner)
        self.call("POST", f"admin/users/{owner}/repos", name=name, private=private, default_branch="main")
        self.grant(repo, "lead", "write")
        self.grant(repo, self.agent, "admin")  # Only an administrator may ask who else can write.
        changes = [_change(path, text) for path, text in (files or {"README.md": "# Shop\n"}).items()]
        self.call("POST", f"repos/{repo}/contents", "lead", files=changes, message="Start")
        return repo

    def grant(self, repo, user, permission):
        self.call("PUT", f"repos/{repo}/collaborators/{user}", permission=permission)

    def fork(self, repo, user):
        return self.call("POST", f"repos/{repo}/forks", user)["full_name"]

    def add_label(self, repo, name):
        self.call("POST", f"repos/{repo}/labels", name=name, color="#336699")

    def add_webhook(self, repo, url):
        events = ["issues", "issue_comment", "pull_request", "pull_request_review", "status"]
        config = {"url": url, "content_type": "json", "secret": self.webhook_secret}
        self.call("POST", f"repos/{repo}/hooks", type="gitea", active=True, events=events, config=config)

    # These helpers do what people do.

    def commit(self, repo, user, branch, files, message="Change"):
        """Commits to a branch, which starts from `main` if it is new."""
        is_new = not self._try("GET", f"repos/{repo}/branches/{branch}").is_success
        start = "main" if is_new else branch
        tree = self.call("GET", f"repos/{repo}/git/trees/{self.head(repo, start)}?recursive=true")["tree"]
        blobs = {entry["path"]: entry["sha"] for entry in tree}
        changes = [_change(path, text, blobs.get(path)) for path, text in files.items()]
        made = self.call(
            "POST", f"repos/{repo}/contents", user, files=changes, message=message, branch=start, new_branch=branch
        )
        return made["commit"]["sha"]

    def open_issue(self, repo, user, title, body=None):
        return self.call("POST", f"repos/{repo}/issues", user, title=title, body=body)["number"]

    def open_pull(self, repo, user, branch, title, body=None, base="main", fork=None):
        head = f"{fork.partition('/')[0]}:{branch}" if fork else branch
        return self.call("POST", f"repos/{repo}/pulls", user, head=head, base=base, title=title, body=body)["number"]

    def edit_issue(self, repo, user, number, body, title=None):
        self.call("PATCH", f"repos/{repo}/issues/{number}", user, body=body, title=title)

    def comment(self, repo, user, number, body):
        return self.call("POST", f"repos/{repo}/issues/{number}/comments", user, body=body)["id"]

    def edit_comment(self, repo, user, comment, body):
        self.call("PATCH", f"repos/{repo}/issues/comments/{comment}", user, body=body)

    def attach(self, repo, user, number, name, data, comment=None):
        """Uploads a file to an issue or a pull request, or to one of its comments."""
        path = f"repos/{repo}/issues/{f'comments/{comment}' if comment else number}/assets"
        headers = {"Authorization": f"token {self._root_token}", "Sudo": user}
        answer = self._http.post(path, headers=headers, files={"attachment": (name, data)})
        return answer.raise_for_status().json()["browser_download_url"]

    def make_draft(self, repo, user, number):
        title = self.call("GET", f"repos/{repo}/issues/{number}")["title"]
        self.call("PATCH", f"repos/{repo}/issues/{number}", user, title=f"WIP: {title}")

    def review(self, repo, user, number, verdict, body="", inline=()):
        """Submits a review. `verdict` is approve, request_changes or comment, and `inline` holds (path, line, text)."""
        comments = [{"path": path, "new_position": line, "body": text} for path, line, text in inline]
        self.call(
            "POST", f"repos/{repo}/pulls/{number}/reviews", user, event=VERDICTS[verdict], body=body, comments=comments
        )

    def assign(self, repo, user, number, assignee):
        self.call("PATCH", f"repos/{repo}/issues/{number}", user, assignees=[assignee])

    def request_review(self, repo, user, number, reviewer):
        self.call("POST", f"repos/{repo}/pulls/{number}/requested_reviewers", user, reviewers=[reviewer])

    def set_status(self, repo, commit, name, state, description=""):
        """Reports a CI result. `state` is pending, success or failure."""
        self.call("POST", f"repos/{repo}/statuses/{commit}", context=name, state=state, description=description)

    def merge(self, repo, user, number):
        def merged():
            answer = self._try("POST", f"repos/{repo}/pulls/{number}/merge", user, Do="merge")
            assert answer.is_success or "try again later" in answer.text.lower(), answer.text
            return answer.is_success

        _wait(merged)

    def close(self, repo, user, number):
        self.call("PATCH", f"repos/{repo}/issues/{number}", user, state="closed")

    # These helpers show what is on the forge.

    def clone_url(self, repo):
        return f"{self.url}/{repo}.git"

    def head(self, repo, branch):
        return self.call("GET", f"repos/{repo}/branches/{branch}")["commit"]["id"]

    def read(self, repo, branch, path):
        return self._try("GET", f"repos/{repo}/raw/{path}?ref={branch}").raise_for_status().text

    def pulls(self, repo):
        return [
            {
                **{name: pull[name] for name in ("number", "title", "body", "state", "merged", "draft")},
                "user": pull["user"]["login"],
                "branch": pull["head"]["label"],
                "commit": pull["head"]["sha"],
                "labels": [label["name"] for label in pull["labels"]],
                "reviewers": [user["login"] for user in pull["requested_reviewers"] or ()],
            }
            for pull in self.call("GET", f"repos/{repo}/pulls?state=all&sort=oldest")
        ]

    def comments(self, repo, number):
        return [_said(comment) for comment in self.call("GET", f"repos/{repo}/issues/{number}/comments")]

    def inline_comments(self, repo, number):
        reviews = f"repos/{repo}/pulls/{number}/reviews"
        comments = [
            _said(comment) | {"path": comment["path"], "line": comment["position"]}
            for review in self.call("GET", reviews)
            for comment in self.call("GET", f"{reviews}/{review['id']}/comments")
        ]
        return sorted(comments, key=lambda comment: comment["id"])

    def reviews(self, repo, number):
        """Returns the texts of the submitted reviews, none of which may approve or block."""
        reviews = self.call("GET", f"repos/{repo}/pulls/{number}/reviews")
        assert {review["state"] for review in reviews} <= {"COMMENT"}
        return [review["body"] for review in reviews]

    def commit_comments(self, repo, commit):
        """Returns what the agent said about a commit, which on Gitea is in an issue."""
        issues = self.call("GET", f"repos/{repo}/issues?type=issues")
        about = [issue for issue in issues if commit[:10] in issue["title"]]
        return [said for issue in about for said in (_said(issue), *self.comments(repo, issue["number"]))]

    def reactions(self, repo, number, comment=None):
        subject = f"comments/{comment}" if comment else number
        reactions = self.call("GET", f"repos/{repo}/issues/{subject}/reactions") or ()
        return [(reaction["user"]["login"], reaction["content"]) for reaction in reactions]

    # Only Gitea has these helpers.

    @contextlib.contextmanager
    def agent_as_owner(self):
        members = f"teams/{self.call('GET', 'orgs/acme/teams')[0]['id']}/members/{self.agent}"
        self.call("PUT", members)
        try:
            yield
        finally:
            self.call("DELETE", members)

    def run_actions_job(self, repo, commit, log):
        """Acts as a runner that takes a commit's Actions job and fails it with this log."""

        def rpc(method, headers=None, **body):
            url = f"{self.url}/api/actions/runner.v1.RunnerService/{method}"
            return self._http.post(url, json=body, headers=headers).raise_for_status().json()

        token = self.call("POST", f"repos/{repo}/actions/runners/registration-token")["token"]
        runner = rpc("Register", name="runner", token=token, labels=["linux"])["runner"]
        identity = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

        def next_of_the_commit():
            # A push that Gitea handles late gets a job too, from a workflow that only a later push has added.
            task = rpc("FetchTask", identity).get("task")
            return task and task["context"]["event"].get("after") in (None, commit) and task["id"]

        task = _wait(next_of_the_commit)
        now = datetime.now(UTC).isoformat()
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        rpc("UpdateLog", identity, taskId=task, rows=rows, noMore=True)
        rpc("UpdateTask", identity, state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": now})

    def token(self, user, scopes):
        wanted = {"name": os.urandom(8).hex(), "scopes": scopes}
        answer = self._http.post(f"users/{user}/tokens", json=wanted, auth=(user, PASSWORD))
        return answer.raise_for_status().json()["sha1"]

    def call(self, method, path, user="root", /, **body):
        answer = self._try(method, path, user, **body)
        assert answer.is_success, f"{method} {path}: {answer.status_code} {answer.text}"
        return answer.json() if answer.content else None

    def _try(self, method, path, user="root", /, **body):
        headers = {"Authorization": f"token {self._root_token}", "Sudo": user}
        return self._http.request(method, path, headers=headers, json=None if method == "GET" else body)


def _change(path, text, blob=None):
    content = base64.b64encode(text.encode()).decode()
    return {"operation": "update" if blob else "create", "path": path, "content": content, "sha": blob}


def _said(comment):
    return {"id": comment["id"], "user": comment["user"]["login"], "body": comment["body"]}

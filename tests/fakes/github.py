"""Fakes GitHub on loopback, with real git repositories. `tests.servers.gitea.Gitea` has the same helpers.

with running_github() as forge:
    repo = forge.add_repo("acme/shop", {"shop.py": "..."})
    forge.open_issue(repo, "lead", "Totals are wrong", "@agent please look")

It runs in threads of its own, so that a helper or a git command may block the test's event loop.
"""

import contextlib
import functools
import json
import secrets
import threading
import uuid

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.fakes.github_hosting import hosting, in_repo
from tests.fakes.github_http import Application, Delivery, Fault, deliver
from tests.fakes.github_state import Repo, Site

VERDICTS = {"approve": "APPROVED", "request_changes": "CHANGES_REQUESTED", "comment": "COMMENTED"}


@contextlib.contextmanager
def running_github(app=False):
    """Starts with the accounts `agent`, `lead` and `stranger`. With `app`, the agent is the App `agent[bot]`."""
    with hosting(lambda *place: FakeGitHub(*place, app), Application) as fake:
        yield fake


@functools.cache
def _app_key():
    return rsa.generate_private_key(65537, 2048)


def private_key():
    return _app_key().private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()


class FakeGitHub:
    name = "github"
    agent = "agent"
    webhook_secret = "github-webhook-secret"

    def __init__(self, url, storage_url, root, courier, app):
        self.url, self.storage_url = url, storage_url
        self.site = Site(url, root, self._deliver)
        self.lock = threading.RLock()
        self._courier = courier
        self.exchanges, self.deliveries, self.faults = [], [], []
        self.before_push = None
        """This function is called once, when the next push begins."""

        self.login = f"{self.agent}[bot]" if app else self.agent
        self.token, self.scopes = f"ghp_{secrets.token_hex(18)}", "repo"
        self.tokens = {self.token}
        self.app_id, self.app_key, self.app_tokens = 4242 if app else None, _app_key(), {}
        self.permissions = dict.fromkeys(("contents", "issues", "pull_requests"), "write")
        self.permissions |= dict.fromkeys(("metadata", "actions", "checks", "statuses"), "read")
        self.has_drafts = True
        for login in (self.login, "lead", "stranger", "ci[bot]"):
            self.add_user(login)

        self.settings = {"api_url": f"{url}/api/v3", "write_gap_seconds": 0}
        self.environment = {"GITHUB_WEBHOOK_SECRET": self.webhook_secret}
        if app:
            self.settings["app_id"] = self.app_id
            self.environment["GITHUB_APP_PRIVATE_KEY"] = private_key()
        else:
            self.environment["GITHUB_TOKEN"] = self.token

    # These helpers set the forge up.

    def add_user(self, login):
        self.site.add_user(login)

    def add_repo(self, repo, files=None, private=False):
        """Makes a repository whose branch `main` holds `files`. `lead` and the agent may write to it."""
        with self.lock:
            made = Repo(self.site, repo, private)
            made.roles = {"lead": "write", self.login: "write"}
            made.commit("lead", "main", files or {"README.md": "# Shop\n"}, "Start")
        return repo

    @in_repo
    def grant(self, repo, user, permission):
        repo.roles[user] = permission

    @in_repo
    def fork(self, repo, user):
        fork = Repo(self.site, f"{user}/{repo.name.partition('/')[2]}", repo.json["private"])
        fork.roles = {user: "admin"}
        fork.git("fetch", "--quiet", repo.path, "refs/heads/*:refs/heads/*")
        fork.notice_push(user)
        return fork.name

    def add_label(self, repo, name):
        """Does nothing, because GitHub makes a label when it is first used."""

    @in_repo
    def add_webhook(self, repo, url):
        repo.webhooks.append(url)

    # These helpers do what people do.

    @in_repo
    def commit(self, repo, user, branch, files, message="Change"):
        """Commits to a branch, which starts from `main` if it is new."""
        return repo.commit(user, branch, files, message)

    @in_repo
    def open_issue(self, repo, user, title, body=None):
        return repo.open_issue(user, title, body)["number"]

    @in_repo
    def open_pull(self, repo, user, branch, title, body=None, base="main", fork=None):
        return repo.open_pull(user, self.site.repo(fork) if fork else repo, branch, base, title, body)["number"]

    @in_repo
    def edit_issue(self, repo, user, number, body, title=None):
        repo.edit(user, repo.item(number), body=body, title=title or repo.item(number)["title"])

    @in_repo
    def comment(self, repo, user, number, body):
        return repo.comment(user, repo.item(number), body)["id"]

    @in_repo
    def edit_comment(self, repo, user, comment, body):
        repo.edit_comment(user, repo.comments[comment], body)

    @in_repo
    def attach(self, repo, user, number, name, data, comment=None):
        """Uploads a file, and links to it from an issue, a pull request or a comment. An image loses its name."""
        place = f"assets/{uuid.uuid4()}" if name.endswith(".png") else f"files/{next(self.site.ids)}/{name}"
        self.site.uploads[path := f"/user-attachments/{place}"] = repo, data
        written = repo.comments[comment] if comment else repo.item(number)
        written["body"] += f"\n[{name}]({self.url}{path})"
        return self.url + path

    @in_repo
    def make_draft(self, repo, user, number):
        repo.set_draft(user, repo.pull(number), True)

    @in_repo
    def review(self, repo, user, number, verdict, body="", inline=()):
        """Submits a review. `verdict` is approve, request_changes or comment, and `inline` holds (path, line, text)."""
        pull = repo.pull(number)
        repo.review(user, pull, VERDICTS[verdict], body, [(repo.place(pull, *place), text) for *place, text in inline])

    @in_repo
    def assign(self, repo, user, number, assignee):
        repo.assign(user, repo.item(number), assignee)

    @in_repo
    def request_review(self, repo, user, number, reviewer):
        repo.request_review(user, repo.pull(number), reviewer)

    @in_repo
    def set_status(self, repo, commit, name, state, description=""):
        """Reports a CI result. `state` is pending, success or failure."""
        repo.set_status(commit, name, state, description)

    @in_repo
    def merge(self, repo, user, number):
        repo.merge(user, repo.pull(number))

    @in_repo
    def close(self, repo, user, number):
        repo.close(user, repo.item(number))

    # These helpers show what is on the forge.

    def clone_url(self, repo):
        return f"{self.url}/{repo}.git"

    @in_repo
    def head(self, repo, branch):
        return repo.branches[branch]

    @in_repo
    def read(self, repo, branch, path):
        return repo.git("show", f"{branch}:{path}")

    @in_repo
    def pulls(self, repo):
        return [
            {
                **{name: pull[name] for name in ("number", "title", "body", "state", "merged", "draft")},
                "user": pull["user"]["login"],
                "branch": pull["head"]["ref"],
                "commit": pull["head"]["sha"],
                "labels": [label["name"] for label in pull["labels"]],
                "reviewers": [user["login"] for user in pull["requested_reviewers"]],
            }
            for pull in map(repo.pull, repo.origins)
        ]

    @in_repo
    def comments(self, repo, number):
        return [_said(comment) for comment in repo.comments.values() if comment["issue_url"].endswith(f"/{number}")]

    @in_repo
    def inline_comments(self, repo, number):
        return [_said(each) | {"path": each["path"], "line": each["line"]} for each in repo.inline[int(number)]]

    @in_repo
    def reviews(self, repo, number):
        """Returns the texts of the submitted reviews, none of which may approve or block."""
        assert {review["state"] for review in repo.reviews[int(number)]} <= {"COMMENTED"}
        return [review["body"] for review in repo.reviews[int(number)]]

    @in_repo
    def commit_comments(self, repo, commit):
        return [_said(comment) for comment in repo.commit_comments[commit]]

    @in_repo
    def reactions(self, repo, number, comment=None):
        return sorted(repo.reactions[comment or repo.item(number)["id"]])

    # Only the fake has these helpers.

    @in_repo
    def finish_job(self, repo, commit, name, conclusion, log=None, **more):
        """Ends an Actions job, whose workflow has its name unless one is given. Without `log`, the log has expired."""
        repo.finish_job(commit, name, conclusion, log, **more)

    @in_repo
    def start_run(self, repo, commit, workflow):
        repo.start_run(commit, workflow)

    def fail(self, pattern, status, message="Server Error", headers=None, after=False):
        """Fails the next request whose `METHOD /path` matches. With `after`, the request is carried out first."""
        self.faults.append(Fault(pattern, status, message, headers or {}, after))

    def add_token(self):
        """Returns another token of the agent's, so that a test can tell two clients apart."""
        self.tokens.add(token := f"ghp_{secrets.token_hex(18)}")
        return token

    def skip(self, seconds):
        """Moves GitHub's clock, by which App tokens expire."""
        self.site.clock_offset += seconds

    def delivered(self):
        return all(delivery.status is not None for delivery in self.deliveries)

    def _deliver(self, url, event, payload):
        delivery = Delivery(url, event, json.dumps(payload).encode())
        self.deliveries.append(delivery)
        with contextlib.suppress(RuntimeError):  # The fake may be shutting down.
            self._courier.submit(deliver, delivery, self.webhook_secret)


def _said(comment):
    return {"id": comment["id"], "user": comment["user"]["login"], "body": comment["body"]}

"""Fakes GitLab on loopback, with real git repositories. It has the helpers of `tests.servers.gitea.Gitea`.

with running_gitlab() as forge:
    repo = forge.add_repo("acme/web/shop", {"shop.py": "..."})
    forge.open_issue(repo, "lead", "Totals are wrong", "@agent please look")

Where those helpers take or give the number of a pull request, these use a merge request's thread, such as `!1`.
"""

import contextlib
import json
import secrets
import threading

from tests.fakes.github_hosting import hosting, in_repo, post
from tests.fakes.github_http import Delivery, Fault
from tests.fakes.gitlab_api import Application
from tests.fakes.gitlab_state import LEVELS, Project, Site


def running_gitlab():
    """Starts with the accounts `agent`, `lead` and `stranger`."""
    return hosting(FakeGitLab, Application)


class FakeGitLab:
    name = "gitlab"
    agent = "agent"
    webhook_secret = "gitlab-webhook-secret"

    def __init__(self, url, storage_url, root, courier):
        self.url, self.storage_url = url, storage_url
        self.site = Site(url, root, self._deliver)
        self.lock = threading.RLock()
        self._courier = courier
        self.deliveries, self.faults = [], []
        self.branch_lag = 0
        """For this many seconds after a push, a merge request from its branch is refused, as in GitLab 19."""
        self.requests = []
        """The time of each request to the API."""
        self.limit = None
        """The requests allowed in each minute, whether or not their answer has changed."""
        self.filters_statuses = True
        """Before 17.8, GitLab lists the statuses of all of a commit's pipelines."""
        self.token, self.scopes = f"glpat-{secrets.token_hex(10)}", ["api"]
        for login in (self.agent, "lead", "stranger"):
            self.add_user(login)
        self.settings = {"api_url": f"{url}/api/v4"}
        self.environment = {"GITLAB_TOKEN": self.token, "GITLAB_WEBHOOK_SECRET": self.webhook_secret}

    # These helpers set the forge up.

    def add_user(self, login):
        self.site.users[login] = {
            "id": next(self.site.ids),
            "username": login,
            "name": login.title(),
            "state": "active",
        }

    def add_repo(self, repo, files=None, private=False):
        """Makes a project whose branch `main` holds `files`. `lead` and the agent may write to it."""
        with self.lock:
            made = Project(self.site, repo, private)
            made.levels = dict.fromkeys(("lead", self.agent), LEVELS["write"])
            made.commit("lead", "main", files or {"README.md": "# Shop\n"}, "Start")
        return repo

    @in_repo
    def grant(self, repo, user, permission):
        repo.levels[user] = LEVELS[permission]

    @in_repo
    def fork(self, repo, user):
        fork = Project(self.site, f"{user}/{repo.name.rpartition('/')[2]}", repo.json["visibility"] == "private")
        fork.levels = {user: LEVELS["admin"]}
        fork.git("fetch", "--quiet", repo.path, "refs/heads/*:refs/heads/*")
        fork.notice_push(user)
        return fork.name

    def add_label(self, repo, name):
        """Does nothing, because GitLab makes a label when it is first used."""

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
        return int(repo.open_issue(user, title, body))

    @in_repo
    def open_pull(self, repo, user, branch, title, body=None, base="main", fork=None):
        return repo.open_request(user, self.site.repo(fork) if fork else repo, branch, base, title, body)

    @in_repo
    def edit_issue(self, repo, user, number, body, title=None):
        repo.edit(str(number), user, description=body, title=title or repo.item(number)["title"])

    @in_repo
    def comment(self, repo, user, number, body):
        return repo.add_note(str(number), user, body)["id"]

    @in_repo
    def edit_comment(self, repo, user, comment, body):
        thread, note = next((on, note) for on in repo.items for note in repo.notes(on) if note["id"] == comment)
        note |= {"body": body, "updated_at": self.site.stamp()}
        repo.announce_note(thread, user, note, "update")

    @in_repo
    def attach(self, repo, user, number, name, data, comment=None):
        """Uploads a file, and links to it from an issue, a merge request or a comment."""
        secret = secrets.token_hex(16)
        repo.uploads[secret, name] = data
        link = f"\n[{name}](/uploads/{secret}/{name})"
        if comment:
            next(note for note in repo.notes(str(number)) if note["id"] == comment)["body"] += link
        else:
            repo.item(number)["description"] += link
        return f"{repo.url}/uploads/{secret}/{name}"

    @in_repo
    def make_draft(self, repo, user, number):
        repo.edit(number, user, title=f"Draft: {repo.item(number)['title']}")

    @in_repo
    def review(self, repo, user, number, verdict, body="", inline=()):
        """Submits a review, which on GitLab is a system note for its verdict and a comment for each of its texts."""
        if note := {"approve": "approved this merge request", "request_changes": "requested changes"}.get(verdict):
            repo.add_note(number, user, note, system=True)
            repo.touch(number, user, *(["approval"] if verdict == "approve" else ["update", {"reviewers": {}}]))
        if body:
            repo.add_note(number, user, body)
        for path, line, text in inline:
            position = {"position_type": "text", "old_path": path, "new_path": path, "old_line": None, "new_line": line}
            repo.add_note(number, user, text, position=position | {"line_range": None})

    @in_repo
    def assign(self, repo, user, number, assignee):
        repo.ask(str(number), user, "assignees", [assignee])

    @in_repo
    def request_review(self, repo, user, number, reviewer):
        repo.ask(number, user, "reviewers", [reviewer])

    @in_repo
    def set_status(self, repo, commit, name, state, description=""):
        """Reports a result of an outside CI, in the fork if the commit is from one. `state` is as for Gitea."""
        project = next((repo.origins[on] for on in repo.origins if repo.items[on]["sha"] == commit), repo)
        project.report(commit, name, state.replace("failure", "failed"), description=description or None)

    @in_repo
    def merge(self, repo, user, number):
        repo.merge(number, user)

    @in_repo
    def close(self, repo, user, number):
        repo.close(str(number), user)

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
                **{name: request[name] for name in ("title", "draft", "labels")},
                "number": thread,
                "body": request["description"],
                "state": "open" if request["state"] == "opened" else "closed",
                "merged": request["state"] == "merged",
                "user": request["author"]["username"],
                "branch": request["source_branch"],
                "commit": request["sha"],
                "reviewers": [user["username"] for user in request["reviewers"]],
            }
            for thread, request in repo.items.items()
            if thread in repo.origins
        ]

    @in_repo
    def comments(self, repo, number):
        return [_said(note) for note in repo.notes(str(number)) if not note["system"] and "position" not in note]

    @in_repo
    def inline_comments(self, repo, number):
        places = [(note, note["position"]) for note in repo.notes(number) if "position" in note]
        return [_said(note) | {"path": at["new_path"], "line": at["new_line"]} for note, at in places]

    @in_repo
    def reviews(self, repo, number):
        """Returns the summaries of the reviews that were published from draft notes."""
        return [note["body"] for notes in repo.reviews[number] for note in notes if "position" not in note]

    @in_repo
    def commit_comments(self, repo, commit):
        return list(map(_said, repo.notes(commit)))

    @in_repo
    def reactions(self, repo, number, comment=None):
        return sorted(repo.awards[comment or str(number)])

    # Only the fake has these helpers.

    @in_repo
    def finish_job(self, repo, commit, name, state, log=None, **more):
        """Ends a job of GitLab's own CI. Without `log`, the log has been erased."""
        repo.logs[repo.report(commit, name, state, **more)["id"]] = log

    def fail(self, pattern, status, message="Server Error", headers=None, after=False):
        """Fails the next request whose `METHOD /path` matches. With `after`, the request is carried out first."""
        self.faults.append(Fault(pattern, status, message, headers or {}, after))

    def skip(self, seconds):
        self.site.clock_offset += seconds

    def delivered(self):
        return all(delivery.status is not None for delivery in self.deliveries)

    def _deliver(self, url, event, payload):
        delivery = Delivery(url, event, json.dumps(payload).encode())
        headers = {"Content-Type": "application/json", "X-Gitlab-Event": event, "X-Gitlab-Token": self.webhook_secret}

        def send():
            delivery.status = post(url, delivery.body, headers)

        self.deliveries.append(delivery)
        with contextlib.suppress(RuntimeError):  # The fake may be shutting down.
            self._courier.submit(send)


def _said(note):
    return {"id": note["id"], "user": note["author"]["username"], "body": note["body"]}

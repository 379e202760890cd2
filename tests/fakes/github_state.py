"""Holds and changes the state of the GitHub fake. Objects are kept as the JSON that the API shows."""

import itertools
import time
import zlib
from collections import defaultdict
from datetime import UTC, datetime

from tests.fakes.github_hosting import BareRepository


class HttpError(Exception):
    def __init__(self, status, message, *details):
        super().__init__(message, *details)
        self.status = status
        self.body = {"message": message, "documentation_url": "https://docs.github.com/rest"}
        if details:
            self.body["errors"] = [{"code": "custom", "message": detail} for detail in details]


def invalid(detail):
    return HttpError(422, "Validation Failed", detail)


def found(value):
    if value is None:
        raise HttpError(404, "Not Found")
    return value


class Site:
    def __init__(self, url, root, deliver):
        self.url, self.root, self.deliver = url, root, deliver
        self.ids = itertools.count(1000)
        self.users, self.repos, self.uploads = {}, {}, {}
        self.clock_offset = 0

    def now(self):
        return time.time() + self.clock_offset

    def stamp(self, ahead=0):
        return datetime.fromtimestamp(self.now() + ahead, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def add_user(self, login):
        kind = "Bot" if login.endswith("[bot]") else "User"
        self.users[login] = {"login": login, "id": next(self.ids), "type": kind}

    def repo(self, name):
        return found(self.repos.get(name.lower()))


class Repo(BareRepository):
    def __init__(self, site, name, private):
        self.site, self.name = site, name
        super().__init__(site.root / f"{name}.git", hidden="refs/pull")
        self.url = f"{site.url}/{name}"
        self.json = {"id": next(site.ids), "full_name": name, "private": private, "archived": False}
        self.roles, self.webhooks = {}, []
        self.items, self.origins, self.comments, self.logs = {}, {}, {}, {}
        self.annotations = defaultdict(list)
        self.reviews, self.inline, self.events = defaultdict(list), defaultdict(list), defaultdict(list)
        self.statuses, self.check_runs, self.runs = defaultdict(dict), defaultdict(dict), defaultdict(list)
        self.commit_comments, self.reactions = defaultdict(list), defaultdict(set)
        self._asked_if_mergeable, self._may_fail = set(), set()
        site.repos[name.lower()] = self

    def may_write(self, login):
        return self.roles.get(login) in ("write", "admin")

    def announce(self, event, sender, **payload):
        payload |= {"repository": self.json, "sender": self.site.users[sender]}
        for url in self.webhooks:
            self.site.deliver(url, event, payload)

    def notice_push(self, pusher):
        super().notice_push(pusher)
        for repo in self.site.repos.values():
            for number in repo.origins:
                repo.follow_branches(repo.items[number], pusher)

    def follow_branches(self, pull, pusher):
        if pull["state"] != "open":
            return
        pull["base"]["sha"] = self.branches[pull["base"]["ref"]]
        origin = self.origins[pull["number"]]
        before, after = pull["head"]["sha"], origin.branches.get(pull["head"]["ref"])
        if after and after != before:
            self.git("fetch", "--quiet", origin.path, f"+{after}:refs/pull/{pull['number']}/head")
            pull["head"]["sha"] = after
            if before:
                self.touch(pull, pusher, "synchronize", before=before, after=after)

    def mergeable(self, pull):
        """Tells whether a pull request can be merged. Like GitHub, it returns None when it is first asked."""
        pair = pull["base"]["sha"], pull["head"]["sha"]
        known = pair in self._asked_if_mergeable and pull["state"] == "open"
        self._asked_if_mergeable.add(pair)
        return self.merged_tree(*pair) is not None if known else None

    def item(self, number):
        return found(self.items.get(int(number)))

    def pull(self, number):
        return found(self.items[int(number)] if int(number) in self.origins else None)

    def as_issue(self, item):
        if "head" not in item:
            return item
        only_pulls = ("head", "base", "merged", "merged_at", "merged_by", "requested_reviewers")
        link = {"html_url": item["html_url"], "merged_at": item["merged_at"]}
        return {name: value for name, value in item.items() if name not in only_pulls} | {"pull_request": link}

    def as_listed(self, pull):
        return {name: value for name, value in pull.items() if name not in ("merged", "merged_by")}

    def touch(self, item, user, action, **more):
        item["updated_at"] = self.site.stamp()
        if "head" in item:
            self.announce("pull_request", user, action=action, number=item["number"], pull_request=item, **more)
        else:
            self.announce("issues", user, action=action, issue=item, **more)

    def open_issue(self, user, title, body):
        issue = self._new_item(user, "issues", title, body)
        self.touch(issue, user, "opened")
        return issue

    def open_pull(self, user, origin, branch, base, title, body, draft=False):
        if branch not in origin.branches or base not in self.branches:
            raise invalid("The head or the base is invalid")
        if origin.branches[branch] in self.history(self.branches[base]):
            raise invalid(f"No commits between {base} and {branch}")
        label = f"{origin.name.partition('/')[0]}:{branch}"
        for other in map(self.pull, self.origins):
            if (other["state"], other["head"]["label"], other["base"]["ref"]) == ("open", label, base):
                raise invalid(f"A pull request already exists for {label}.")
        pull = self._new_item(user, "pull", title, body)
        pull |= {"draft": draft, "merged": False, "merged_at": None, "merged_by": None, "requested_reviewers": []}
        pull["head"] = {"label": label, "ref": branch, "sha": "", "repo": origin.json}
        pull["base"] = {"ref": base, "repo": self.json}
        self.origins[pull["number"]] = origin
        self.follow_branches(pull, user)
        self.touch(pull, user, "opened")
        return pull

    def edit(self, user, item, **texts):
        changes = {name: {"from": item[name] or ""} for name, text in texts.items() if text != item[name]}
        item |= texts
        if changes:
            self.touch(item, user, "edited", changes=changes)

    def assign(self, user, item, assignee):
        item["assignees"].append(self.site.users[assignee])
        self._record(item, user, "assigned", assignee=self.site.users[assignee], assigner=self.site.users[user])
        self.touch(item, user, "assigned", assignee=self.site.users[assignee])

    def request_review(self, user, pull, reviewer):
        if reviewer not in self.roles or reviewer == pull["user"]["login"]:
            raise HttpError(422, "Reviews may only be requested from collaborators other than the author.")
        asked = {"requested_reviewer": self.site.users[reviewer]}
        pull["requested_reviewers"].append(self.site.users[reviewer])
        self._record(pull, user, "review_requested", review_requester=self.site.users[user], **asked)
        self.touch(pull, user, "review_requested", **asked)

    def set_draft(self, user, pull, draft):
        pull["draft"] = draft
        self._record(pull, user, "convert_to_draft" if draft else "ready_for_review")

    def close(self, user, item):
        item |= {"state": "closed", "closed_at": self.site.stamp()}
        self.touch(item, user, "closed")

    def merge(self, user, pull):
        base, head = pull["base"]["sha"], pull["head"]["sha"]
        if not (tree := self.merged_tree(base, head)):
            raise HttpError(405, "Pull Request is not mergeable")
        message = f"Merge pull request #{pull['number']}"
        commit = self.git("commit-tree", tree, "-p", base, "-p", head, "-m", message, author=user).strip()
        self.git("update-ref", f"refs/heads/{pull['base']['ref']}", commit)
        pull |= {"merged": True, "merged_at": self.site.stamp(), "merged_by": self.site.users[user]}
        self.close(user, pull)
        self.notice_push(user)

    def comment(self, user, item, body):
        comment = self.written(user, body, f"{item['html_url']}#issuecomment-")
        comment["issue_url"] = f"{self.site.url}/api/v3/repos/{self.name}/issues/{item['number']}"
        self.comments[comment["id"]] = comment
        item["updated_at"] = self.site.stamp()
        self.announce("issue_comment", user, action="created", issue=self.as_issue(item), comment=comment)
        return comment

    def edit_comment(self, user, comment, body):
        changes = {"body": {"from": comment["body"]}}
        comment |= {"body": body, "updated_at": self.site.stamp()}
        issue = self.as_issue(self.item(comment["issue_url"].rpartition("/")[2]))
        self.announce("issue_comment", user, action="edited", issue=issue, comment=comment, changes=changes)

    def review(self, user, pull, state, body, comments):
        """Adds a review, as even a single reply does. `comments` holds pairs of a place and a text."""
        number, now = pull["number"], self.site.stamp()
        review = {"id": next(self.site.ids), "user": self.site.users[user], "body": body, "state": state}
        review |= {"submitted_at": now, "html_url": f"{pull['html_url']}#pullrequestreview-{review['id']}"}
        self.reviews[number].append(review)
        pull["updated_at"] = now
        pull["requested_reviewers"] = [asked for asked in pull["requested_reviewers"] if asked["login"] != user]
        about = {"pull_request": self.as_listed(pull)}
        sent = review | {"state": state.lower(), "body": body or None}
        self.announce("pull_request_review", user, action="submitted", review=sent, **about)
        for place, text in comments:
            comment = self.written(user, text, f"{pull['html_url']}#discussion_r") | place
            comment["pull_request_review_id"] = review["id"]
            self.inline[number].append(comment)
            self.announce("pull_request_review_comment", user, action="created", comment=comment, **about)
        return review

    def place(self, pull, path, line):
        lines = self.git("show", f"{pull['head']['sha']}:{path}").splitlines()[:line]
        hunk = "\n".join([f"@@ -0,0 +1,{line} @@", *(f"+{text}" for text in lines)])
        return {"path": path, "line": line, "original_line": line, "side": "RIGHT", "diff_hunk": hunk}

    def written(self, user, body, url_before_id):
        if len(body or "") > 65_536:
            raise invalid("Body is too long (maximum is 65536 characters)")
        number, now = next(self.site.ids), self.site.stamp()
        written = {"id": number, "user": self.site.users[user], "body": body, "created_at": now, "updated_at": now}
        return written | {"html_url": f"{url_before_id}{number}"}

    def set_status(self, commit, name, state, description):
        status = {"id": next(self.site.ids), "context": name, "state": state, "description": description or None}
        status |= {"target_url": None, "created_at": self.site.stamp(), "updated_at": self.site.stamp()}
        self.statuses[commit][name] = status
        self.announce("status", "ci[bot]", sha=commit, **status)

    def finish_job(self, commit, name, conclusion, log, workflow=None, may_fail=False, timed_out=False):
        """Ends an Actions job and its run. The four webhooks about that name no pull request from a fork."""
        run = self.latest_run(commit, workflow or name)
        result = {"head_sha": commit, "status": "completed", "conclusion": conclusion}
        job = result | {"id": next(self.site.ids), "run_id": run["id"], "name": name}
        job |= {"started_at": self.site.stamp(-1812 if timed_out else -100), "completed_at": self.site.stamp()}
        job["html_url"] = f"{self.url}/actions/runs/{run['id']}/job/{job['id']}"
        self.check_runs[commit][run["id"], name] = job
        self.logs[job["id"]] = log
        if timed_out:
            self.annotations[job["id"]].append({"message": "The job has exceeded the maximum execution time of 30m0s"})
        if may_fail:
            self._may_fail.add(job["id"])
        conclusions = [each["conclusion"] for each in self.jobs_of(run) if each["id"] not in self._may_fail]
        worst = ("failure", "timed_out", "cancelled", "success", "skipped")
        run |= {"status": "completed", "conclusion": next((each for each in worst if each in conclusions), "success")}
        self.announce("check_run", "ci[bot]", action="completed", check_run=self.as_check_run(job))
        self.announce("workflow_job", "ci[bot]", action="completed", workflow_job=job)
        self.announce("check_suite", "ci[bot]", action="completed", check_suite=result | {"pull_requests": []})
        self.announce("workflow_run", "ci[bot]", action="completed", workflow_run=run)

    def start_run(self, commit, workflow):
        """Starts a workflow anew, as an edit or a label can. GitHub goes on listing the earlier runs and their jobs."""
        run = {"id": next(self.site.ids), "workflow_id": zlib.crc32(workflow.encode()), "name": workflow}
        run |= {"check_suite_id": -run["id"], "event": "push", "head_sha": commit, "pull_requests": []}
        self.runs[commit].append(run | {"status": "in_progress", "conclusion": None})
        return self.runs[commit][-1]

    def latest_run(self, commit, workflow):
        earlier = [run for run in self.runs[commit] if run["name"] == workflow]
        return earlier[-1] if earlier else self.start_run(commit, workflow)

    def jobs_of(self, run):
        return [job for job in self.check_runs[run["head_sha"]].values() if job["run_id"] == run["id"]]

    def as_check_run(self, job):
        shown = {name: value for name, value in job.items() if name != "run_id"}
        shown |= {"app": {"slug": "github-actions"}, "check_suite": {"id": -job["run_id"]}}
        return shown | {"output": {"title": None}, "pull_requests": []}

    def _new_item(self, user, kind, title, body):
        if not 0 < len(title) <= 256:
            raise invalid("The title is blank or too long")
        number = len(self.items) + 1
        item = self.written(user, body, "") | {"number": number, "title": title, "state": "open", "closed_at": None}
        item |= {"html_url": f"{self.url}/{kind}/{number}", "node_id": f"N_{item['id']}", "assignees": [], "labels": []}
        self.items[number] = item
        return item

    def _record(self, item, user, event, **more):
        more |= {"id": next(self.site.ids), "event": event, "actor": self.site.users[user]}
        self.events[item["number"]].append(more | {"created_at": self.site.stamp()})

"""Holds and changes the state of the GitLab fake. Objects are kept as the JSON that the API shows."""

import itertools
import re
import secrets
import time
from collections import defaultdict
from datetime import UTC, datetime

from tests.fakes.github_hosting import BareRepository

LEVELS = {"read": 20, "write": 30, "admin": 40}
DRAFT = re.compile(r"(\[draft\]|\(draft\)|draft:)", re.IGNORECASE)
QUICK_ACTION = re.compile(r"^/(merge|approve|close)(?: .*)?$", re.MULTILINE | re.IGNORECASE)


class HttpError(Exception):
    def __init__(self, status, message, field="message"):
        self.status, self.body = status, {field: message}


def found(value, what="Not found"):
    if value is None:
        raise HttpError(404, f"404 {what}")
    return value


class Site:
    def __init__(self, url, root, deliver):
        self.url, self.root, self.deliver = url, root, deliver
        self.ids = itertools.count(1000)
        self.users, self.projects = {}, {}
        self.aliases = {}
        """Further paths that lead to a project, as its former ones do."""
        self.clock_offset = 0

    def now(self):
        return time.time() + self.clock_offset

    def stamp(self):
        return datetime.fromtimestamp(self.now(), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def repo(self, name_or_id):
        name_or_id = self.aliases.get(name_or_id, name_or_id)
        named = (each for each in self.projects.values() if name_or_id.lower() in (each.name.lower(), str(each.id)))
        return found(next(named, None), "Project Not Found")


class Project(BareRepository):
    def __init__(self, site, name, private):
        super().__init__(site.root / f"{name}.git", hidden="refs/merge-requests")
        self.site, self.name, self.id, self.url = site, name, next(site.ids), f"{site.url}/{name}"
        self.json = {"id": self.id, "path_with_namespace": name, "archived": False, "default_branch": "main"}
        self.json |= {"visibility": "private" if private else "public", "empty_repo": False}
        self.json |= {f"{each}_access_level": "enabled" for each in ("issues", "merge_requests", "builds")}
        self.levels, self.webhooks, self.quick_actions = {}, [], []
        self.items, self.origins = {}, {}
        """Both are keyed by thread: `3` for an issue and `!3` for a merge request."""
        self.discussions, self.awards = defaultdict(list), defaultdict(set)
        self.pipelines, self.statuses, self.logs = [], defaultdict(dict), {}
        self.drafts, self.reviews, self.uploads = defaultdict(list), defaultdict(list), {}
        self._checked = set()
        site.projects[self.id] = self

    def may_write(self, login):
        return self.levels.get(login, 0) >= LEVELS["write"]

    def item(self, thread):
        return found(self.items.get(str(thread)))

    def announce(self, event, kind, user, attributes, **more):
        payload = {"object_kind": kind, "user": self.site.users[user], "object_attributes": attributes, **more}
        payload["project"] = {"id": self.id, "path_with_namespace": self.name}
        payload["repository"] = {"name": self.name.rpartition("/")[2]}
        for url in self.webhooks:
            self.site.deliver(url, f"{event} Hook", payload)

    def touch(self, thread, user, action, changes=None, **more):
        item = self.item(thread)
        item["updated_at"] = self.site.stamp()
        event = ("Merge Request", "merge_request") if thread in self.origins else ("Issue", "issue")
        self.announce(*event, user, _hook_attributes(item) | {"action": action, **more}, changes=changes or {})

    def notice_push(self, pusher):
        super().notice_push(pusher)
        self.pushed_at = self.site.now()
        for project in self.site.projects.values():
            for thread in project.origins:
                project.follow_branch(thread, pusher)

    def follow_branch(self, thread, pusher):
        request, origin = self.items[thread], self.origins[thread]
        before, after = request["sha"], origin.branches.get(request["source_branch"])
        if request["state"] == "opened" and after and after != before:
            self.git("fetch", "--quiet", origin.path, f"+{after}:refs/merge-requests/{request['iid']}/head")
            request["sha"] = after
            if before:
                self.add_note(thread, pusher, "added 1 commit", system=True)
                self.touch(thread, pusher, "update", oldrev=before)

    def open_issue(self, user, title, description):
        thread = str(len(self.items) - len(self.origins) + 1)
        self._add_item(thread, "issues", user, title, description)["confidential"] = False
        self.touch(thread, user, "open")
        return thread

    def open_request(self, user, origin, branch, base, title, description):
        if branch not in origin.branches:
            raise HttpError(400, {"source_branch": ["does not exist"]})
        for thread, its_origin in self.origins.items():
            other = self.items[thread]
            if (its_origin, other["state"], other["source_branch"], other["target_branch"]) == (
                origin,
                "opened",
                branch,
                base,
            ):
                raise HttpError(409, [f"Another open merge request already exists for this source branch: {thread}"])
        thread = f"!{len(self.origins) + 1}"
        request = self._add_item(thread, "merge_requests", user, title, description)
        request |= {"source_branch": branch, "source_project_id": origin.id, "sha": None, "reviewers": []}
        request |= {"target_branch": base, "target_project_id": self.id, "merged_at": None, "merge_user": None}
        request |= {"draft": bool(DRAFT.match(title)), "has_conflicts": False, "detailed_merge_status": "unchecked"}
        self.origins[thread] = origin
        self.follow_branch(thread, user)
        self.touch(thread, user, "open")
        return thread

    def in_full(self, thread):
        """Returns a merge request as a request for it alone does. The first one only starts the check for conflicts."""
        request = self.item(thread)
        pair = self.branches[request["target_branch"]], request["sha"]
        status = "checking" if pair not in self._checked else "mergeable" if self.merged_tree(*pair) else "conflict"
        self._checked.add(pair)
        refs = request["source_branch"], f"refs/merge-requests/{request['iid']}/merge"
        pipeline = next((each for each in reversed(self.origins[thread].pipelines) if each["ref"] in refs), None)
        return request | {
            "has_conflicts": status == "conflict",
            "detailed_merge_status": status,
            "diff_refs": {"base_sha": self.git("merge-base", *pair).strip(), "start_sha": pair[0], "head_sha": pair[1]},
            "head_pipeline": pipeline,
        }

    def edit(self, thread, user, **texts):
        item = self.item(thread)
        if "description" in texts:
            texts["description"] = self._run_quick_actions(texts["description"])
        changes = {
            name: {"previous": item[name], "current": text} for name, text in texts.items() if text != item[name]
        }
        item |= texts
        if "draft" in item and item["draft"] != bool(DRAFT.match(item["title"])):
            item["draft"] = not item["draft"]
            state = "draft" if item["draft"] else "ready"
            self.add_note(thread, user, f"marked this merge request as **{state}**", system=True)
        if changes:
            self.touch(thread, user, "update", changes)

    def ask(self, thread, user, role, logins):
        """Sets the `assignees` or the `reviewers`, and writes the system note that GitLab writes."""
        item, people = self.item(thread), [self.site.users[login] for login in logins]
        changes = {role: {"previous": item[role], "current": people}}
        added = " and ".join(f"@{each['username']}" for each in people if each not in item[role])
        item[role] = people
        self.add_note(
            thread, user, f"{'assigned to' if role == 'assignees' else 'requested review from'} {added}", system=True
        )
        self.touch(thread, user, "update", changes)

    def close(self, thread, user):
        self.item(thread).update(state="closed", closed_at=self.site.stamp(), closed_by=self.site.users[user])
        self.touch(thread, user, "close")

    def merge(self, thread, user):
        request = self.item(thread)
        self.git("update-ref", f"refs/heads/{request['target_branch']}", self.merge_commit(thread))
        request |= {"state": "merged", "merged_at": self.site.stamp(), "merge_user": self.site.users[user]}
        self.touch(thread, user, "merge")
        self.notice_push(user)

    def merge_commit(self, thread):
        base, head = self.branches[self.item(thread)["target_branch"]], self.item(thread)["sha"]
        return self.git("commit-tree", self.merged_tree(base, head), "-p", base, "-p", head, "-m", "Merge").strip()

    def add_note(self, on, user, body, discussion=None, **more):
        """Adds a note to a thread or a commit. It starts a discussion of its own unless it is given one."""
        now = self.site.stamp()
        note = {"id": next(self.site.ids), "body": self._run_quick_actions(body), "author": self.site.users[user]}
        note |= {"created_at": now, "updated_at": now, "system": False, "internal": False, **more}
        if discussion:
            discussion["individual_note"] = False
            discussion["notes"].append(note)
        else:
            alone = "position" not in note
            self.discussions[on].append({"id": secrets.token_hex(20), "individual_note": alone, "notes": [note]})
        if on in self.items:
            self.announce_note(on, user, note, "create")
        return note

    def publish_drafts(self, thread, user):
        """Publishes a review. Like GitLab, it silently drops a draft whose position is not in the diff."""
        drafts, self.drafts[thread] = self.drafts[thread], []
        notes = [
            self.add_note(thread, user, draft["note"], **({"position": at} if at else {}))
            for draft in drafts
            if not (at := draft.get("position")) or self._is_in_diff(at)
        ]
        self.reviews[thread] += [notes] if notes else []

    def _is_in_diff(self, position):
        """Tells whether a line is shown, and has an old number exactly if it is unchanged."""
        base, head, path, line = (position[name] for name in ("base_sha", "head_sha", "new_path", "new_line"))
        if not any(line in hunk for hunk in self.hunks(base, head, path)):
            return False
        origin = self.git("blame", "--porcelain", f"-L{line},{line}", f"{base}..{head}", "--", path).split()
        return position.get("old_line") == (int(origin[1]) if origin[0] == base else None)

    def announce_note(self, thread, user, note, action):
        item = self.item(thread)
        if self.site.now() - datetime.fromisoformat(item["updated_at"]).timestamp() > 60:
            item["updated_at"] = self.site.stamp()  # GitLab lets notes touch their item only once a minute.
        if not note["system"]:
            attributes = {"id": note["id"], "note": note["body"], "author_id": note["author"]["id"], "action": action}
            about = {"merge_request" if thread in self.origins else "issue": _hook_attributes(item)}
            self.announce("Note", "note", user, attributes, **about)

    def notes(self, on):
        return sorted((note for each in self.discussions[on] for note in each["notes"]), key=lambda note: note["id"])

    def report(self, commit, name, state, ref=None, **more):
        """Records a job or an outside status in the commit's pipeline, which ends once all of those have."""
        ref = ref or next(branch for branch, head in self.branches.items() if commit in self.history(head))
        pipeline = next((each for each in self.pipelines if (each["sha"], each["ref"]) == (commit, ref)), None)
        if not pipeline:
            pipeline = {"id": next(self.site.ids), "project_id": self.id, "sha": commit, "ref": ref}
            self.pipelines.append(pipeline)
        status = {"id": next(self.site.ids), "name": name, "status": state, "finished_at": self.site.stamp()}
        status |= {"allow_failure": False, "target_url": None, "description": None, **more}
        self.statuses[pipeline["id"]][name] = status
        states = {each["status"] for each in self.statuses[pipeline["id"]].values() if not each["allow_failure"]}
        pipeline["status"] = "running" if "pending" in states else "failed" if "failed" in states else "success"
        pipeline |= {"updated_at": self.site.stamp(), "web_url": f"{self.url}/-/pipelines/{pipeline['id']}"}
        request = {"iid": int(ref.split("/")[2])} if ref.startswith("refs/merge-requests/") else None
        attributes = {name: pipeline[name] for name in ("id", "sha", "ref", "status")}
        self.announce("Pipeline", "pipeline", "lead", attributes, merge_request=request)
        return status

    def _add_item(self, thread, kind, user, title, description):
        number, now = int(thread.lstrip("!")), self.site.stamp()
        item = {"id": next(self.site.ids), "iid": number, "title": title, "author": self.site.users[user]}
        item |= {"description": self._run_quick_actions(description), "state": "opened", "labels": [], "assignees": []}
        item |= {"created_at": now, "updated_at": now, "closed_at": None, "closed_by": None}
        self.items[thread] = item
        item["web_url"] = f"{self.url}/-/{kind}/{number}"
        return item

    def _run_quick_actions(self, text):
        """Records the quick actions in a text, and returns the text without them."""
        if text is None:
            return None
        self.quick_actions += QUICK_ACTION.findall(text := text.replace("\r", ""))
        return QUICK_ACTION.sub("", text).rstrip()


def _hook_attributes(item):
    """Returns an item as a webhook shows it, which names its author only by id."""
    return {name: item[name] for name in ("id", "iid", "title", "description", "state")} | {
        "author_id": item["author"]["id"]
    }

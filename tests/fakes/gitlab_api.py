"""Serves the GitLab fake over HTTP: its REST operations, with credentials, paging, ETags and faults, and git."""

import base64
import email
import hashlib
import json
import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from email.utils import formatdate
from urllib.parse import unquote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from tests.fakes.github_http import as_json
from tests.fakes.gitlab_state import HttpError, found

GIT_PATH = re.compile(r"/(?P<repo>.+?)(?:\.git)?(?P<rest>/(?:info/refs|git-upload-pack|git-receive-pack))")
PROJECT = "/projects/{project}"
ITEM = PROJECT + "/(?P<kind>issues|merge_requests)/{iid}"
COMMIT = PROJECT + "/repository/commits/{sha}"
ROUTES = []


@dataclass
class Call:
    fake: object
    project: object
    on: str
    """This is the thread or the commit that the path names, if it names one."""
    given: dict
    """These are the parameters, from the query and the body alike."""


def route(method, template, takes="", feature=None):
    """Registers an operation. GitLab ignores unknown parameters, but the fake refuses those not in `takes`."""

    def register(handle):
        pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template))
        ROUTES.append((method, pattern, {*takes.split(), "page", "per_page"}, feature, handle))
        return handle

    return register


def parameters(request, body):
    """Reads a body of JSON, or a form in which each file is its name and its bytes."""
    content_type = request.headers.get("content-type", "")
    if not content_type.startswith("multipart/form-data"):
        return json.loads(body) if body else {}
    form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
    return {
        part.get_param("name", header="content-disposition"): (part.get_filename(), part.get_payload(decode=True))
        for part in form.get_payload()
    }


class Application:
    def __init__(self, fake):
        self.fake = fake

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        response = await run_in_threadpool(self.respond, request, await request.body())
        response.headers["date"] = formatdate(self.fake.site.now(), usegmt=True)
        await response(scope, receive, send)

    def respond(self, request, body):
        path = request.scope["raw_path"].decode().removeprefix("/api/v4")  # A project's name is one escaped segment.
        with self.fake.lock:
            fault = next(
                (each for each in self.fake.faults if re.search(each.pattern, f"{request.method} {path}")), None
            )
            try:
                if str(request.url).startswith(self.fake.storage_url + "/"):
                    return self.stored_log(request)
                if git := GIT_PATH.fullmatch(path):
                    return self.git(request, body, self.fake.site.repo(git["repo"]), git["rest"])
                quota = self.count_request()
                if "retry-after" in quota:
                    return Response("Retry later\n", 429, quota)
                if not fault or fault.after:
                    response = self.operate(request, path, parameters(request, body))
                    response.headers.update(quota)
            except HttpError as error:
                response = as_json(error.body, error.status, {"WWW-Authenticate": 'Basic realm="GitLab"'})
            if fault:
                self.fake.faults.remove(fault)
                return Response(fault.message, fault.status, fault.headers)
            return response

    def count_request(self):
        """Returns the headers about the rate limit, which starts anew with each minute."""
        now = self.fake.site.now()
        self.fake.requests.append(now)
        if not self.fake.limit:
            return {}
        left = self.fake.limit - sum(each // 60 == now // 60 for each in self.fake.requests)
        reset = int(now // 60 + 1) * 60
        quota = {"ratelimit-limit": self.fake.limit, "ratelimit-remaining": max(left, 0), "ratelimit-reset": reset}
        if left < 0:
            quota["retry-after"] = reset - int(now)
        return {name: str(value) for name, value in quota.items()}

    def operate(self, request, path, body):
        if request.headers.get("authorization") != f"Bearer {self.fake.token}":
            raise HttpError(401, "401 Unauthorized")
        if request.method != "GET" and "api" not in self.fake.scopes:
            raise HttpError(403, "insufficient_scope", "error")
        routes = (each for each in ROUTES if each[0] == request.method and each[1].fullmatch(path))
        _, pattern, takes, feature, handle = found(next(routes, None))
        arguments = {name: unquote(value) for name, value in pattern.fullmatch(path).groupdict().items()}
        given = dict(request.query_params) | body
        assert given.keys() <= takes, f"{path} does not take {given.keys() - takes}"
        project = self.fake.site.repo(arguments.pop("project")) if "project" in arguments else None
        if project and project.json["visibility"] == "private":
            found(project.levels.get(self.fake.agent), "Project Not Found")
        if feature and project.json[f"{feature}_access_level"] == "disabled":
            raise HttpError(403, "403 Forbidden")
        on = arguments.pop("sha", "")
        if "iid" in arguments:
            project.item(on := "!" * (arguments.pop("kind") == "merge_requests") + arguments.pop("iid"))

        answer, headers = handle(Call(self.fake, project, on, given), **arguments), {}
        if isinstance(answer, Response):
            return answer
        if isinstance(answer, list):
            size, page = min(int(given.get("per_page", 20)), 100), int(given.get("page", 1))
            if page * size < len(answer):
                headers["link"] = f'<{request.url.include_query_params(page=page + 1)}>; rel="next"'
            answer = answer[(page - 1) * size : page * size]
        response = as_json(answer, 201 if request.method == "POST" else 200, headers)
        if request.method == "GET":
            response.headers["etag"] = etag = f'W/"{hashlib.sha256(response.body).hexdigest()[:32]}"'
            if request.headers.get("if-none-match") == etag:
                return Response(status_code=304, headers={"etag": etag})
        return response

    def stored_log(self, request):
        if {"authorization", "private-token"} & set(request.headers):
            raise HttpError(400, "A token was sent to another host")
        project, job = request.url.path.strip("/").split("/")
        return Response(self.fake.site.repo(project).logs[int(job)])

    def git(self, request, body, project, rest):
        pushes = "git-receive-pack" in str(request.url)
        credentials = base64.b64decode(request.headers.get("authorization", "").partition(" ")[2]).decode()
        if (pushes or credentials or project.json["visibility"] != "public") and credentials.partition(":")[
            2
        ] != self.fake.token:
            raise HttpError(401, "HTTP Basic: Access denied.")
        if pushes and not project.may_write(self.fake.agent):
            raise HttpError(403, "You are not allowed to push code to this project.")
        response = project.serve(request, body, rest, self.fake.agent if credentials else "")
        if pushes and request.method == "POST":
            project.notice_push(self.fake.agent)
        return response


@route("GET", "/user")
def user(call):
    return call.fake.site.users[call.fake.agent]


@route("GET", "/users", "username")
def users(call):
    return [each for login, each in call.fake.site.users.items() if login.lower() == call.given["username"].lower()]


@route("GET", "/personal_access_tokens/self")
def token(call):
    return {"scopes": call.fake.scopes, "active": True}


@route("GET", PROJECT)
def project(call):
    return call.project.json


@route("GET", PROJECT + "/members/all/{user_id}")
def member(call, user_id):
    account = next(each for each in call.fake.site.users.values() if each["id"] == int(user_id))
    return account | {"access_level": found(call.project.levels.get(account["username"]))}


def listed(call, merge_requests):
    """Returns the issues or the merge requests that match the filters, newest first."""
    after = datetime.fromisoformat(call.given.get("updated_after", "1970-01-01T00:00:00Z"))
    words = call.given.get("search", "").lower().split()
    return [
        item
        for thread, item in reversed(call.project.items.items())
        if (thread in call.project.origins) == merge_requests and datetime.fromisoformat(item["updated_at"]) >= after
        if all(item[name] == call.given[name] for name in ("state", "source_branch") if name in call.given)
        if all(word in f"{item['title']} {item['description']}".lower() for word in words)
        if call.given.get("confidential") != "false" or not item["confidential"]
        if call.given.get("scope") != "created_by_me" or item["author"] == user(call)
    ]


@route("GET", PROJECT + "/issues", "updated_after scope search order_by confidential state labels", "issues")
def issues(call):
    return listed(call, merge_requests=False)


@route("GET", PROJECT + "/merge_requests", "updated_after state source_branch search order_by", "merge_requests")
def merge_requests(call):
    return listed(call, merge_requests=True)


@route("POST", PROJECT + "/issues", "title description", "issues")
def create_issue(call):
    return call.project.item(call.project.open_issue(call.fake.agent, call.given["title"], call.given["description"]))


@route("POST", PROJECT + "/merge_requests", "source_branch target_branch title description", "merge_requests")
def create_merge_request(call):
    if call.fake.site.now() < call.project.pushed_at + call.fake.branch_lag:
        raise HttpError(400, {"source_branch": ["does not exist"]})
    fields = (call.given[name] for name in ("source_branch", "target_branch", "title", "description"))
    return call.project.item(call.project.open_request(call.fake.agent, call.project, *fields))


@route("GET", ITEM)
def item(call):
    return call.project.in_full(call.on) if call.on in call.project.origins else call.project.item(call.on)


@route("PUT", ITEM, "title description add_labels reviewer_ids")
def update_item(call):
    changed = call.project.item(call.on)
    if labels := call.given.pop("add_labels", None):
        changed["labels"] = sorted({*changed["labels"], *labels.split(",")})
    if ids := call.given.pop("reviewer_ids", None):
        logins = [login for login, each in call.fake.site.users.items() if each["id"] in ids]
        call.project.ask(call.on, call.fake.agent, "reviewers", logins)
    call.project.edit(call.on, call.fake.agent, **call.given)
    return changed


@route("GET", ITEM + "/discussions")
@route("GET", COMMIT + "/discussions")
def discussions(call):
    return call.project.discussions[call.on]


@route("POST", COMMIT + "/discussions", "body")
def create_discussion(call):
    create_note(call)
    discussions(call)[-1]["individual_note"] = False
    return discussions(call)[-1]


@route("POST", ITEM + "/notes", "body")
def create_note(call):
    return call.project.add_note(call.on, call.fake.agent, call.given["body"])


@route("PUT", ITEM + "/notes/{note_id}", "body")
def update_note(call, note_id):
    note = found(next((each for each in call.project.notes(call.on) if each["id"] == int(note_id)), None))
    note |= {"body": call.given["body"], "updated_at": call.fake.site.stamp()}
    return note


@route("GET", ITEM + "/diffs")
def diffs(call):
    if int(call.given.get("per_page", 20)) > 30:
        raise HttpError(500, "500 Internal Server Error")
    request = call.project.item(call.on)
    patches = call.project.patches(request["target_branch"], request["sha"])
    return [{"old_path": path, "new_path": path, "diff": patch} for path, patch in patches.items()]


@route("GET", ITEM + "/draft_notes")
def draft_notes(call):
    return call.project.drafts[call.on]


@route("POST", ITEM + "/draft_notes", "note position")
def create_draft_note(call):
    draft_notes(call).append(call.given | {"id": next(call.fake.site.ids)})
    return draft_notes(call)[-1]


@route("POST", ITEM + "/draft_notes/bulk_publish")
def publish_draft_notes(call):
    call.project.publish_drafts(call.on, call.fake.agent)
    return Response(status_code=204)


@route("POST", PROJECT + "/uploads", "file")
def add_upload(call):
    name, data = call.given["file"]
    secret = secrets.token_hex(16)
    call.project.uploads[secret, name] = data
    return {"alt": name, "url": f"/uploads/{secret}/{name}"}


@route("GET", PROJECT + "/uploads/{secret}/{name}")
def upload(call, secret, name):
    return Response(found(call.project.uploads.get((secret, name))), media_type="application/octet-stream")


@route("POST", ITEM + "/discussions/{discussion_id}/notes", "body")
def reply(call, discussion_id):
    discussion = found(
        next((each for each in discussions(call) if each["id"] == discussion_id), None), "Discussion Not Found"
    )
    place = {name: value for name, value in discussion["notes"][0].items() if name == "position"}
    return call.project.add_note(call.on, call.fake.agent, call.given["body"], discussion, **place)


@route("POST", ITEM + "/award_emoji", "name")
@route("POST", ITEM + "/notes/{note_id}/award_emoji", "name")
def award(call, note_id=None):
    awards, new = call.project.awards[int(note_id) if note_id else call.on], (call.fake.agent, call.given["name"])
    if new in awards:
        raise HttpError(404, "404 Award Emoji Name has already been taken Not Found")
    awards.add(new)
    return {"name": call.given["name"]}


@route("GET", PROJECT + "/repository/branches/{branch}")
def branch(call, branch):
    return {"name": branch, "commit": {"id": found(call.project.branches.get(branch), "Branch Not Found")}}


@route("GET", PROJECT + "/repository/commits", "ref_name first_parent")
def commits(call):
    line = [call.project.branches[call.given["ref_name"]]]
    while parents := call.project.history(line[0])[line[-1]]:
        line.append(parents[0])
    return [{"id": each} for each in line]


@route("GET", COMMIT)
def commit(call):
    return {"id": call.on, "parent_ids": call.project.history(call.on)[call.on]}


@route("GET", COMMIT + "/statuses", "pipeline_id", "builds")
def statuses(call):
    pipelines = [each["id"] for each in call.project.pipelines if each["sha"] == call.on]
    if call.fake.filters_statuses:
        pipelines = [int(call.given["pipeline_id"])]
    return [status | {"pipeline_id": each} for each in pipelines for status in call.project.statuses[each].values()]


@route("GET", PROJECT + "/pipelines", "sha ref", "builds")
def pipelines(call):
    filters = call.given.keys() & {"sha", "ref"}
    return [
        each for each in reversed(call.project.pipelines) if all(each[name] == call.given[name] for name in filters)
    ]


@route("GET", PROJECT + "/pipelines/{pipeline_id}/jobs", "scope", "builds")
def jobs(call, pipeline_id):
    return [
        each | {"web_url": f"{call.project.url}/-/jobs/{each['id']}", "failure_reason": "script_failure"}
        for each in call.project.statuses[int(pipeline_id)].values()
        if each["id"] in call.project.logs and each["status"] == call.given["scope"]
    ]


@route("POST", PROJECT + "/jobs/{job_id}/retry", feature="builds")
def retry(call, job_id):
    for pipeline in call.project.pipelines:
        for job in call.project.statuses[pipeline["id"]].values():
            if job["id"] == int(job_id) and job["status"] == "failed" and call.project.may_write(call.fake.agent):
                return call.project.report(pipeline["sha"], job["name"], "pending", pipeline["ref"])
    raise HttpError(403, "403 Forbidden")


@route("GET", PROJECT + "/jobs/{job_id}/trace", feature="builds")
def trace(call, job_id):
    found(call.project.logs.get(int(job_id)))
    return RedirectResponse(f"{call.fake.storage_url}/{call.project.id}/{job_id}", 302)

"""Implements the GitHub fake's REST and GraphQL operations, under their paths in GitHub's API description."""

import re
import secrets
from dataclasses import dataclass

from tests.fakes.github_state import HttpError, found, invalid

ROUTES = []
REPO = "/repos/{owner}/{repo}"


@dataclass
class Call:
    fake: object
    login: str
    repo: object
    query: dict
    body: dict


@dataclass
class Listing:
    """Holds an answer that comes in pages. If `field` is set, each page is an object with the items in that field."""

    items: list
    field: str = ""


@dataclass
class Redirect:
    url: str


@dataclass
class Route:
    method: str
    template: str
    handle: object
    needs: str
    """This names the permission, such as `issues`, or is `app` if the operation takes a JWT."""
    status: int

    def __post_init__(self):
        numbered = re.sub(r"\{(\w+_(?:number|id))\}", r"(?P<\1>\\d+)", self.template)
        self.pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", numbered))


def route(method, template, needs="metadata", status=None):
    def register(handle):
        ROUTES.append(Route(method, template, handle, needs, status or (201 if method == "POST" else 200)))
        return handle

    return register


def in_state(call, items):
    return [item for item in items if call.query.get("state", "open") in ("all", item["state"])]


def changed(call, items):
    return [item for item in items if item["updated_at"] >= call.query.get("since", "")]


@route("GET", "/user")
def user(call):
    if call.login.endswith("[bot]"):
        raise HttpError(403, "Resource not accessible by integration")
    return call.fake.site.users[call.login]


@route("GET", "/users/{username}")
def profile(call, username):
    return found(call.fake.site.users.get(username)) | {"name": None}


@route("GET", "/search/issues")
def search(call):
    """Searches all repositories unless qualifiers name some. What stands in quotes is never a qualifier."""
    terms = re.findall(r'"[^"]*"|\S+', call.query["q"].lower())
    if not {"is:issue", "is:pull-request"} & set(terms):
        raise HttpError(422, "Query must include 'is:issue' or 'is:pull-request'")
    named = [call.fake.site.repo(term.removeprefix("repo:")) for term in terms if term.startswith("repo:")]
    words = [term.strip('"') for term in terms if not term.startswith(("repo:", "is:"))]
    items = [
        repo.as_issue(item)
        | {"body": item["body"] or "", "repository_url": f"{call.fake.url}/api/v3/repos/{repo.name}"}
        for repo in named or call.fake.site.repos.values()
        for item in reversed(repo.items.values())
        if ("head" in item) == ("is:pull-request" in terms)
        if all(word in f"{item['title']} {item['body']}".lower() for word in words)
    ]
    return Listing(items, "items")


@route("GET", "/app", needs="app")
def app(call):
    return {"id": call.fake.app_id, "slug": call.fake.agent}


@route("GET", REPO + "/installation", needs="app")
def installation(call):
    return found({"id": 1} if call.login in call.repo.roles else None)


@route("POST", "/app/installations/{installation_id}/access_tokens", needs="app")
def access_token(call, installation_id):
    token = f"ghs_{call.fake.app_id}_{secrets.token_urlsafe(60)}"
    installed_on = [repo.name.partition("/")[2] for repo in call.fake.site.repos.values()]
    reaches = [name.lower() for name in (call.body or {}).get("repositories", installed_on)]
    call.fake.app_tokens[token] = call.fake.site.now() + 3600, reaches
    return {"token": token, "expires_at": call.fake.site.stamp(3600), "permissions": call.fake.permissions}


@route("GET", REPO)
def repository(call):
    return call.repo.json | {"default_branch": "main", "permissions": {"push": call.repo.may_write(call.login)}}


@route("GET", REPO + "/collaborators")
def collaborators(call):
    if not call.repo.may_write(call.login):
        raise HttpError(403, "Must have push access to view repository collaborators.")
    return Listing([call.fake.site.users[login] for login in call.repo.roles])


@route("GET", REPO + "/collaborators/{username}/permission")
def permission(call, username):
    collaborators(call)
    account = found(call.fake.site.users.get(username))
    default = "none" if call.repo.json["private"] else "read"
    return {"permission": call.repo.roles.get(username, default), "user": account}


@route("GET", REPO + "/issues", "issues")
def issues(call):
    items = changed(call, in_state(call, reversed(call.repo.items.values())))
    by = call.query.get("creator")
    return Listing([call.repo.as_issue(item) for item in items if by in (None, item["user"]["login"])])


@route("POST", REPO + "/issues", "issues")
def create_issue(call):
    return call.repo.open_issue(call.login, call.body["title"], call.body.get("body"))


@route("GET", REPO + "/issues/{issue_number}", "issues")
def issue(call, issue_number):
    return call.repo.as_issue(call.repo.item(issue_number))


@route("GET", REPO + "/issues/{issue_number}/events", "issues")
def issue_events(call, issue_number):
    return Listing(call.repo.events[int(issue_number)])


@route("POST", REPO + "/issues/{issue_number}/labels", "issues", status=200)
def add_labels(call, issue_number):
    labels = call.repo.item(issue_number)["labels"]
    labels += [{"name": name} for name in call.body["labels"] if {"name": name} not in labels]
    return labels


@route("GET", REPO + "/issues/comments", "issues")
def all_comments(call):
    return Listing(changed(call, call.repo.comments.values()))


@route("GET", REPO + "/issues/{issue_number}/comments", "issues")
def comments(call, issue_number):
    call.repo.item(issue_number)
    return Listing([each for each in call.repo.comments.values() if each["issue_url"].endswith(f"/{issue_number}")])


@route("POST", REPO + "/issues/{issue_number}/comments", "issues")
def create_comment(call, issue_number):
    return call.repo.comment(call.login, call.repo.item(issue_number), call.body["body"])


@route("POST", REPO + "/issues/{issue_number}/reactions", "issues")
def react_to_issue(call, issue_number):
    return react(call, call.repo.item(issue_number))


@route("PATCH", REPO + "/issues/comments/{comment_id}", "issues")
def update_comment(call, comment_id):
    comment = found(call.repo.comments.get(int(comment_id)))
    call.repo.edit_comment(call.login, comment, call.body["body"])
    return comment


@route("POST", REPO + "/issues/comments/{comment_id}/reactions", "issues")
def react_to_comment(call, comment_id):
    return react(call, found(call.repo.comments.get(int(comment_id))))


@route("POST", REPO + "/pulls/comments/{comment_id}/reactions", "pull_requests")
def react_to_inline_comment(call, comment_id):
    return react(call, with_id([each for of_pull in call.repo.inline.values() for each in of_pull], comment_id))


def react(call, subject):
    call.repo.reactions[subject["id"]].add((call.login, call.body["content"]))
    return {"content": call.body["content"]}


def with_id(items, number):
    return found(next((item for item in items if item["id"] == int(number)), None))


@route("GET", REPO + "/pulls", "pull_requests")
def pulls(call):
    items = in_state(call, map(call.repo.pull, reversed(call.repo.origins)))
    head = call.query.get("head", "").lower()
    return Listing([call.repo.as_listed(pull) for pull in items if head in ("", pull["head"]["label"].lower())])


@route("POST", REPO + "/pulls", "pull_requests")
def create_pull(call):
    wanted, draft = call.body, call.body.get("draft", False)
    if draft and not call.fake.has_drafts:
        raise invalid("Draft pull requests are not supported in this repository.")
    texts = wanted["title"], wanted.get("body")
    return call.repo.open_pull(call.login, call.repo, wanted["head"], wanted["base"], *texts, draft)


@route("GET", REPO + "/pulls/{pull_number}", "pull_requests")
def pull(call, pull_number):
    pull = call.repo.pull(pull_number)
    return pull | {"mergeable": call.repo.mergeable(pull)}


@route("PATCH", REPO + "/pulls/{pull_number}", "pull_requests")
def update_pull(call, pull_number):
    call.repo.edit(call.login, call.repo.pull(pull_number), **call.body)
    return call.repo.pull(pull_number)


@route("POST", REPO + "/pulls/{pull_number}/requested_reviewers", "pull_requests")
def request_reviews(call, pull_number):
    for reviewer in call.body.get("reviewers", ()):
        call.repo.request_review(call.login, call.repo.pull(pull_number), reviewer)
    return call.repo.as_listed(call.repo.pull(pull_number))


@route("GET", REPO + "/pulls/{pull_number}/reviews", "pull_requests")
def reviews(call, pull_number):
    return Listing(call.repo.reviews[int(pull_number)])


@route("POST", REPO + "/pulls/{pull_number}/reviews", "pull_requests", status=200)
def create_review(call, pull_number):
    pull, comments = call.repo.pull(pull_number), []
    for each in call.body["comments"]:
        hunks = call.repo.hunks(pull["base"]["sha"], call.body["commit_id"], each["path"])
        first = each.get("start_line", each["line"])
        if each.get("start_line") == each["line"] or not any(first in hunk and each["line"] in hunk for hunk in hunks):
            raise HttpError(422, "Unprocessable Entity", "Line could not be resolved")
        start = {"original_start_line": each.get("start_line")}
        comments.append((call.repo.place(pull, each["path"], each["line"]) | start, each["body"]))
    state = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}[call.body["event"]]
    return call.repo.review(call.login, pull, state, call.body["body"], comments)


@route("GET", REPO + "/pulls/{pull_number}/files", "pull_requests")
def files(call, pull_number):
    pull = call.repo.pull(pull_number)
    patches = call.repo.patches(pull["base"]["sha"], pull["head"]["sha"])
    return Listing([{"filename": path, "patch": patch} for path, patch in patches.items()])


@route("GET", REPO + "/pulls/{pull_number}/comments", "pull_requests")
def inline_comments(call, pull_number):
    return Listing(call.repo.inline[int(pull_number)])


@route("POST", REPO + "/pulls/{pull_number}/comments/{comment_id}/replies", "pull_requests")
def reply(call, pull_number, comment_id):
    first = with_id(call.repo.inline[int(pull_number)], comment_id)
    if "in_reply_to_id" in first:
        raise invalid("Replies to replies are not supported")
    place = {name: first[name] for name in ("path", "line", "original_line", "side", "diff_hunk")}
    place["in_reply_to_id"] = first["id"]
    call.repo.review(call.login, call.repo.pull(pull_number), "COMMENTED", "", [(place, call.body["body"])])
    return call.repo.inline[int(pull_number)][-1]


@route("GET", REPO + "/commits", "contents")
def commits(call):
    if not call.repo.branches:
        raise HttpError(409, "Git Repository is empty.")
    history = call.repo.history(call.repo.branches["main"]).items()
    return Listing([{"sha": commit, "parents": [{"sha": each} for each in parents]} for commit, parents in history])


@route("GET", REPO + "/commits/{commit_sha}/comments", "contents")
def commit_comments(call, commit_sha):
    return Listing(call.repo.commit_comments[commit_sha])


@route("POST", REPO + "/commits/{commit_sha}/comments", "contents")
def comment_on_commit(call, commit_sha):
    comment = call.repo.written(call.login, call.body["body"], f"{call.repo.url}/commit/{commit_sha}#commitcomment-")
    call.repo.commit_comments[commit_sha].append(comment)
    return comment


@route("GET", REPO + "/commits/{ref}/status", "statuses")
def statuses(call, ref):
    return Listing(list(call.repo.statuses[ref].values()), "statuses")


@route("GET", REPO + "/commits/{ref}/check-runs", "checks")
def check_runs(call, ref):
    return Listing([call.repo.as_check_run(job) for job in call.repo.check_runs[ref].values()], "check_runs")


@route("GET", REPO + "/check-runs/{check_run_id}/annotations", "checks")
def annotations(call, check_run_id):
    return Listing(call.repo.annotations[int(check_run_id)])


@route("GET", REPO + "/actions/runs", "actions")
def workflow_runs(call):
    return Listing(call.repo.runs[call.query.get("head_sha")][::-1], "workflow_runs")


def run_with(call, run_id):
    return with_id([run for runs in call.repo.runs.values() for run in runs], run_id)


@route("GET", REPO + "/actions/runs/{run_id}/jobs", "actions")
def jobs(call, run_id):
    return Listing(call.repo.jobs_of(run_with(call, run_id)), "jobs")


@route("POST", REPO + "/actions/runs/{run_id}/rerun-failed-jobs", "actions")
def rerun(call, run_id):
    run = run_with(call, run_id)
    if run["status"] != "completed":
        raise HttpError(403, "This workflow is already running")
    for job in call.repo.jobs_of(run):
        if job["conclusion"] != "success":
            job |= {"id": next(call.fake.site.ids), "status": "queued", "conclusion": None, "completed_at": None}
    run |= {"status": "in_progress", "conclusion": None}
    return {}


@route("GET", REPO + "/actions/jobs/{job_id}/logs", "actions")
def job_log(call, job_id):
    found(call.repo.logs.get(int(job_id)))
    return Redirect(f"{call.fake.storage_url}/{call.repo.name}/{job_id}")


@route("POST", "/graphql", "pull_requests", status=200)
def graphql(call):
    change = re.search(r"(\w+)\(input: \{pullRequestId: \$id\}\)", call.body["query"])[1]
    draft = {"convertPullRequestToDraft": True, "markPullRequestReadyForReview": False}[change]
    if draft and not call.fake.has_drafts:
        return {"errors": [{"message": "Draft pull requests are not supported in this repository."}]}
    for repo in call.fake.site.repos.values():
        for item in repo.items.values():
            if item["node_id"] == call.body["variables"]["id"]:
                repo.set_draft(call.login, item, draft)
    return {"data": {change: {"clientMutationId": None}}}

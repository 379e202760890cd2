"""What colleagues do to a repository on the GitHub fake, by git and in its settings."""

from tests.stories import places
from tests.team import git, write_files


class Colleague:
    def __init__(self, forge):
        self.hosted = forge.host.site.repo(forge.repo)
        self.folder = forge.team.folder / "colleague"
        git(forge.team.folder, "clone", "-q", str(self.hosted.path), "colleague")

    def git(self, *arguments):
        return git(self.folder, *arguments)

    def go_to(self, branch):
        self.git("fetch", "-q", "origin", branch)
        self.git("checkout", "-q", "-f", "--detach", "FETCH_HEAD")

    def commit(self, files, message="A colleague's change"):
        write_files(self.folder, files)
        self.git("add", "-A")
        self.git(
            "-c", "user.name=Ann", "commit", "-q", "--allow-empty", "--author=Ann <ann@example.org>", "-m", message
        )

    def push(self, branch, source="HEAD"):
        self.git("push", "-q", "-f", "origin", f"{source}:refs/heads/{branch}")
        self.hosted.notice_push("lead")
        return self.git("rev-parse", "HEAD").strip()

    def change(self, branch, files, message="A colleague's change"):
        self.go_to(branch)
        self.commit(files, message)
        return self.push(branch)

    def drop_last_commit(self, branch):
        self.go_to(branch)
        self.push(branch, "HEAD^")

    def retarget(self, number, base):
        self.hosted.pull(number)["base"]["ref"] = base
        self.hosted.notice_push("lead")

    def log(self, *arguments, form="%s"):
        return self.hosted.git("log", f"--format={form}", *arguments).strip().split("\n")

    def changed_by(self, commit):
        return self.hosted.git("diff", "--name-only", f"{commit}^", commit).split()


async def start_unobserved(forge, **tables):
    """Starts the service so that it hears nothing from the forge. A `github-webhook` forge polls only once."""
    await places.start(forge.team, **tables)

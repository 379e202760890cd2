"""Gets the code that a case is about, and the tools that its commands need."""

import shutil
import subprocess
import sys
from pathlib import Path

from superagent.trials.evals.cases import CodeCase
from superagent.util.errors import Problem
from superagent.util.text import one_line


def get(case: CodeCase, folder: Path, as_installed: bool = False) -> tuple[Path, list[str]]:
    """Returns a new folder with the code, and what to mount for it. `as_installed` takes a package's wheel."""
    tools = folder / "tools"
    source = folder / "source"
    folder.mkdir(exist_ok=True)
    needs_pip = case.needs or case.package
    output(folder, sys.executable, "-m", "venv", *([] if needs_pip else ["--without-pip"]), str(tools))
    pip = (str(tools / "bin" / "python"), "-m", "pip", "-q")
    release = f"{case.package}=={case.version}"
    if case.needs:
        output(folder, *pip, "install", "--", *case.needs)
    if case.git:
        output(Path.cwd(), "git", "clone", "-q", "--", case.git, str(source))
        commit = output(source, "git", "rev-parse", "--verify", "--end-of-options", case.commit).strip()
        output(source, "git", "checkout", "-q", "--detach", commit)
        shutil.rmtree(source / ".git")  # The history may hold the fix.
    elif not case.package:
        source.mkdir()
    elif as_installed:
        output(folder, *pip, "install", "--no-deps", "--no-compile", "--target", str(source), "--", release)
    else:
        output(folder, *pip, "download", "--no-deps", f"--no-binary={case.package}", "-d", "download", "--", release)
        shutil.unpack_archive(next((folder / "download").iterdir()), folder / "unpacked", filter="data")
        next((folder / "unpacked").iterdir()).rename(source)
    return source, [str(tools), sys.base_prefix]


def toolchain_of(program: str) -> list[str]:
    """Returns what to mount for a program on the PATH."""
    if program == "rustc":  # What is on the PATH may only be rustup's stand-in.
        home = Path(output(Path.cwd(), "rustc", "--print", "sysroot").strip())
    else:
        home = Path(shutil.which(program) or program).resolve().parent.parent
    return [] if home.is_relative_to("/usr") or Path.home().is_relative_to(home) else [str(home)]


def branches(source: Path) -> list[str]:
    """Returns the branches that the agent has published."""
    return output(source, "git", "branch", "--list", "--format=%(refname:short)", "superagent/*").split()


def output(folder: Path, *command: str) -> str:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        said = one_line(result.stderr[-400:], 400)
        raise Problem(f"Setting up a case failed: {said} Check its package or git, and needs.")
    return result.stdout

"""Chooses the commands that prove a change: those of the folders and suites that it touches."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from superagent.config.repos import Folder, Repo
from superagent.execution.paths import matches

_NAMED_AS_TESTS = (
    *("test_*.py", "*_test.py", "tests.py", "*_tests.py", "*_test.go", "*Test.java", "*Tests.java", "*Test.kt"),
    *("*_spec.rb", "*_test.rb", "*Test.php", "*_test.exs"),
    *(f"*.{word}.{ending}" for word in ("test", "spec") for ending in ("[jt]s", "[jt]sx", "[cm][jt]s")),
)
# In these languages a test may have any name.
_MAY_BE_TESTS = ("*.rs", "*.js", "*.mjs", "*.cjs", "*.jsx", "*.ts", "*.mts", "*.tsx")
_DATA = ("fixtures/", "__fixtures__/", "testdata/", "*snapshots*/")
_HELPERS = (
    *("helper.*", "helpers.*", "util.*", "utils.*", "common.*", "setup.*"),
    *("_*.js", "mod.rs", "*.d.ts", "*.test-d.ts"),
)
# Further down, a folder of such a name holds the tests of the code's own helpers.
_FOLDER_OF_HELPERS = re.compile(r"(?:^|/)(?:tests?|__tests__|specs?|e2e|cypress)/(?:helpers|support)/")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'])+""")
_PLAIN_OPTION = re.compile(r"-[vqxsb]+|--(?:verbose|quiet|test|no|tap|(?:test-)?reporter=\w+|junitxml=\S+)?")
_NOT_A_PLAIN_CHAIN = re.compile(r"\|\||[;(){}`\\#]|<<|^\s*(?:if|elif|while|until|!)\s|&&\s*$")
_PREPARES = ("cd", "pushd", ".", "source", "export", "[", "[[", "test")


@dataclass(frozen=True)
class Invocation:
    """Shell commands, each with the folder that it runs in. It fails if any of them does."""

    parts: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def of(command: str, folder: str = ".") -> "Invocation":
        return Invocation(((folder, command),) if command else ())

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __str__(self) -> str:
        """One command that does the same from the repository's root."""
        scripts = [Folder(path=folder).script(command) for folder, command in self.parts]
        if len(scripts) > 1:
            return "\n".join(["code=0", *(f"{script} || code=$?" for script in scripts), "exit $code"])
        return "".join(command if folder == "." else scripts[0] for folder, command in self.parts)

    def unchained(self) -> "Invocation":
        """Gives each command of a plain `a && b` a line of its own, so that a failure of `a` does not hide `b`."""
        return Invocation(
            tuple((folder, "\n".join(map(_unchained, command.split("\n")))) for folder, command in self.parts)
        )


def check_for(repo: Repo, changed: Sequence[str]) -> Invocation:
    """Returns every `check` that covers a changed path."""
    checked = [folder for folder in repo.all_folders if folder.check]
    found = [_innermost(checked, path) for path in changed]
    # A file that no folder covers, such as a shared configuration, may matter to all of them.
    return Invocation(tuple((folder.path, folder.check) for folder in checked if folder in found or None in found))


def test_for(repo: Repo, tests: Sequence[str]) -> Invocation:
    """Returns the `test` of each test's suite or folder, or nothing if a test has neither."""
    tested = [folder for folder in repo.all_folders if folder.test]
    by_template = defaultdict[tuple[str, str], list[str]](list)
    for test in tests:
        path, *name = test.partition("::")
        suites = (Folder(path=".", test=suite.test) for suite in repo.suites if matches(path, suite.patterns))
        folder = next(suites, None) or _innermost(tested, path)
        if not folder:
            return Invocation()
        inside = posixpath.relpath(path, folder.path) + "".join(name)
        by_template[folder.path, folder.test].append(f"./{inside}" if inside.startswith("-") else inside)
    if not tests:
        return Invocation.of(repo.test.replace("{tests}", ""))
    return Invocation(
        tuple((folder, test.replace("{tests}", shlex.join(paths))) for (folder, test), paths in by_template.items())
    )


def narrowed(tests: Sequence[str], reproduce: str) -> list[str]:
    """Returns the test files to run. Where the model's command names single tests as `file::name`, only those run."""
    named = re.findall(r"""(?:^|(?<=[\s'"]))(?:\./)?([^\s'"]+?)(::[^\s'";&|]+)""", reproduce)
    single = [test + name for test in tests for file, name in named if f"/{test}".endswith(f"/{file}")]
    return single or runnable(tests) or list(tests)


def widened(reproduce: str, tests: Sequence[str], files: Sequence[str]) -> Invocation:
    """Returns the runner that `reproduce` starts on `tests`, given whole `files` instead, if that is plain to see."""
    words = _WORD.findall(reproduce)
    for index, word in enumerate(words):
        target = word.strip("'\"").removeprefix("./").partition("::")[0]
        as_module = any(f"{target}.".startswith(f"{_module_of(test)}.") for test in tests if test.endswith(".py"))
        if target in tests or as_module:
            runner = words[:index]
            # Any other option might choose among the tests.
            options = [word for word in runner if word.startswith("-") and word != "-m"]
            if "\n" in reproduce or runner.count("-m") > 1 or not all(map(_PLAIN_OPTION.fullmatch, options)):
                break
            names = files if target in tests else [_module_of(file) for file in files]
            return Invocation.of(" ".join([*runner, shlex.join(names)]))
    return Invocation()


def runnable(paths: Sequence[str]) -> list[str]:
    """Returns the paths that a test runner can be given, as opposed to the tests' data and helpers."""
    return [path for path in paths if "::" in path or _is_a_test(path)]


def _is_a_test(path: str) -> bool:
    if matches(path, _DATA):
        return False
    is_a_helper = matches(path, _HELPERS) or _FOLDER_OF_HELPERS.search(path)
    return matches(path, _NAMED_AS_TESTS) or (matches(path, _MAY_BE_TESTS) and not is_a_helper)


def _module_of(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")


def _unchained(line: str) -> str:
    words = _WORD.findall(line)
    has_open_quote = bool(_WORD.sub("", line).strip())
    if "&&" not in words or has_open_quote or _NOT_A_PLAIN_CHAIN.search(line):
        return line
    pieces = []
    program = words[0]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == "&&":
            pieces.append("&&" if program in _PREPARES else "\n")
            program = following
        else:
            pieces.append(word)
    return " ".join(pieces).replace(" \n ", "\n") if "\n" in pieces else line


def _innermost(folders: Sequence[Folder], path: str) -> Folder | None:
    return next((folder for folder in reversed(folders) if folder.holds(path)), None)

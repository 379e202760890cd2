"""What the text of a source file suggests: its comments, definitions and tests. Only a run can confirm any of it."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import cached_property, lru_cache

from pygments import lexers
from pygments.lexer import Lexer
from pygments.token import Comment, String, _TokenType, is_token_subtype
from pygments.util import ClassNotFound

_DIRECTIVES = (Comment.Preproc, Comment.PreprocFile, Comment.Hashbang)
_COMMENT_FORMS = ("# {}", "/* {} */", "// {}", "-- {}")
_HEAD_CHARS = 200
_DEFINITION = re.compile(
    r"\s*(?:[\w()]+ )*?(?:def|function\*?|fn|class|struct|enum|trait|interface|type) +(?:self\.)?(\w+)"
    r"|func (?:\([^)]*\) )?(\w+)"
    r"|(?:(?:export|pub|const|let|var|static) )*(?:\w+\.)*(\w+)(?:: [^=]+)? *=(?!=)"
    # These are the functions of C and Java, and the methods of JavaScript.
    r"|\s*(?!(?:if|else|for|while|switch|catch|return|new)\b)(?:[\w<>\[\]:,]+[ *&]+)*(\w+)\([^;=()]*\)[\w\s,:]*\{\s*$"
)
_IMPORT = re.compile(r"\s*(?:import\b|from \S+ import\b|(?:pub )?(?:use|mod) .*;|using |#include|.*= require\()")
_INLINE_TEST = re.compile(
    r"[ \t]*#\[(?:cfg\((?:all\()?test\b|(?:\w+::)?test\b)"
    r"|if \(import\.meta\.vitest\)|test \".*\{|class \w+\([\w.]*TestCase\):|def test_\w+\(\)"
)
_ATTRIBUTE = re.compile(r"\s*(?:@\w|#\[.*\]\s*$)")
_CONTINUES = re.compile(r"\s*(?:[)\]}{]|end\b|where\b)")


class SourceFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n") if self.text else []

    @cached_property
    def code(self) -> str:
        """The text without its comments and empty lines."""
        kept = (
            text.replace("\n", "\0") if is_token_subtype(kind, String) else text
            for _, kind, text in self._tokens
            if not is_token_subtype(kind, Comment) or kind in _DIRECTIVES
        )
        return "\n".join(filter(None, map(str.rstrip, "".join(kept).split("\n"))))

    @cached_property
    def definitions(self) -> dict[int, str]:
        """The name of each function, class and constant, by the index of the line on which it begins."""
        return {index: name for index, line in enumerate(self.lines) if (name := defined_by(line))}

    @cached_property
    def inline_tests(self) -> list[range]:
        """The tests that stand among the code, as Rust's do."""
        return self.blocks(index for index, line in enumerate(self.lines) if _INLINE_TEST.match(line))

    def blocks(self, heads: Iterable[int]) -> list[range]:
        """Returns the statements that begin on these lines, each with its body and attributes, but no inner ones."""
        found: list[range] = []
        for head in sorted(heads):
            if not found or head >= found[-1].stop:
                found.append(range(self._start_of(head), self._end_of(head)))
        return found

    def only(self, blocks: Sequence[range]) -> "SourceFile":
        return self._of(self.lines[index] for block in blocks for index in block)

    def without(self, blocks: Sequence[range]) -> "SourceFile":
        left_out = {index for block in blocks for index in block}
        return self._of(line for index, line in enumerate(self.lines) if index not in left_out)

    def with_blocks_of(self, other: "SourceFile", blocks: Sequence[range]) -> "SourceFile":
        """Returns this file with some blocks of another version of it, each in the place where that version has it."""
        opcodes = SequenceMatcher(None, other.without(blocks).lines, self.lines).get_opcodes()

        def place_of(index: int) -> int:
            for tag, start, stop, own_start, own_stop in opcodes:
                if start <= index < stop:
                    return own_start + index - start if tag == "equal" or index == start else own_stop
            return len(self.lines)

        lines = list(self.lines)
        for number, block in reversed(list(enumerate(blocks))):
            place = place_of(block.start - sum(map(len, blocks[:number])))
            lines[place:place] = other.lines[block.start : block.stop]
        return self._of(lines)

    def with_comments(self, other: "SourceFile") -> str:
        """Returns this text with the differing lines of another version as comments, or nothing if it cannot have any.

        They stand at its end, and also beside the lines whose place they take, which moves no line.
        """
        if not self.text or self.path.endswith(".json"):
            return ""
        differences = SequenceMatcher(None, self.lines, other.lines).get_opcodes()
        places = [
            (max(0, start - (tag == "insert")), [line.rstrip() for line in other.lines[other_start:other_stop]])
            for tag, start, _, other_start, other_stop in differences
            if tag in ("replace", "insert")
        ]
        for form in filter(self._is_a_comment, _COMMENT_FORMS if places else ()):
            beside = list(self.lines)
            for index, lines in places:
                if not beside[index].rstrip().endswith("\\") and not beside[index].startswith("#!"):
                    beside[index] = f"{beside[index].rstrip()} {form.format(' '.join(lines))}"
            at_the_end = [form.format(line) for _, lines in places for line in lines]
            # In a string, a comment is none. And a block comment may end early.
            for attempt in (self._of([*beside, *at_the_end]), self._of([*self.lines, *at_the_end])):
                if attempt.code == self.code:
                    return attempt.text
        return ""

    def _is_a_comment(self, form: str) -> bool:
        return SourceFile(self.path, f"x\n{form.format('note')}\ny").code.split() == ["x", "y"]

    def _start_of(self, head: int) -> int:
        while head and _ATTRIBUTE.match(self.lines[head - 1]):
            head -= 1
        return head

    def _end_of(self, head: int) -> int:
        lines = self.lines
        while head + 1 < len(lines) and _ATTRIBUTE.match(lines[head]):
            head += 1
        depth = _indent(lines[head])
        end = head + 1
        for index in range(end, len(lines)):
            line = lines[index]
            if not line.strip():
                continue
            continues = _indent(line) > depth or (_indent(line) == depth and _CONTINUES.match(line))
            if not continues and index not in self._lines_in_strings:
                break
            end = index + 1
        return end

    @cached_property
    def _lines_in_strings(self) -> set[int]:
        """The lines that begin inside a string, where indentation means nothing."""
        inside = set[int]()
        line = 0
        for _, kind, text in self._tokens:
            breaks = text.count("\n")
            if is_token_subtype(kind, String) and (kind is not String.Doc or not text.endswith("\n")):
                inside.update(range(line + 1, line + breaks + 1))
            line += breaks
        return inside

    @cached_property
    def _tokens(self) -> list[tuple[int, _TokenType, str]]:
        lexer = _lexer_for(posixpath.splitext(self.path)[1] or posixpath.basename(self.path))
        text = self.text.replace("\r\n", "\n") + "\n"
        return list(lexer.get_tokens_unprocessed(text)) if lexer else [(0, String.Doc, text)]

    def _of(self, lines: Iterable[str]) -> "SourceFile":
        return SourceFile(self.path, "".join(f"{line}\n" for line in lines))


def defined_by(line: str) -> str:
    """Returns the name that a line defines, or nothing."""
    found = _DEFINITION.match(line[:_HEAD_CHARS])
    return "".join(found.groups("")) if found else ""


def is_import(line: str) -> bool:
    return bool(_IMPORT.match(line[:_HEAD_CHARS]))


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


@lru_cache(maxsize=200)
def _lexer_for(ending: str) -> Lexer | None:
    try:
        return lexers.get_lexer_for_filename(f"file{ending}" if ending.startswith(".") else ending)
    except ClassNotFound:
        return None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

"""Turns a program's output into the text that a terminal would show at its end."""

import re

_COLOUR = re.compile(r"\x1b\[[\d;:]*m")
_CONTROL = re.compile(
    r"\x1b\[(?P<count>\d{0,6})[0-?]{0,64}[ -/]{0,4}(?P<command>[@-~])"
    r"|\x1b\][^\x07\x1b\n]{0,4000}(?:\x07|\x1b\\)"  # a window's title, or a link's address
    r"|\x1b[ -/]{0,4}[0-~]?"
    r"|[\x00\x07\x08\r\n]"
)
_MOVES = re.compile(r"[\x00\x07\x08\x1b\r]")
_ROWS = 200
_COLUMNS = 200


def as_shown(output: str) -> str:
    """Drops colours, and keeps only the last frame of whatever was redrawn, such as a progress bar.

    Lines are never wrapped, and clearing the whole screen loses nothing, as one could still scroll back.
    """
    output = _COLOUR.sub("", output).replace("\r\n", "\n")
    if not _MOVES.search(output):
        return output
    screen = _Screen()
    end = 0
    for control in _CONTROL.finditer(output):
        screen.write(output[end : control.start()])
        screen.obey(control["command"] or control[0], int(control["count"] or 0))
        end = control.end()
    screen.write(output[end:])
    return "\n".join("".join(line).rstrip(" ") for line in screen.lines)


class _Screen:
    def __init__(self) -> None:
        self.lines: list[list[str]] = [[]]
        self._row = 0
        self._column = 0

    def write(self, text: str) -> None:
        if text:
            line = self.lines[self._row]
            line += " " * (self._column - len(line))
            line[self._column : self._column + len(text)] = text
            self._column += len(text)

    def obey(self, command: str, count: int) -> None:
        """Carries out a control character, or the letter that ends an ANSI sequence."""
        steps = count or 1
        match command:
            case "\n":
                if self._row == len(self.lines) - 1:
                    self.lines.append([])
                self._move(self._row + 1, 0)
            case "\r":
                self._column = 0
            case "\b" | "D":
                self._move(self._row, self._column - steps)
            case "C":
                self._move(self._row, self._column + steps)
            case "G":
                self._move(self._row, steps - 1)
            case "A" | "F":
                self._move(self._row - steps, self._column if command == "A" else 0)
            case "B" | "E":
                self._move(self._row + steps, self._column if command == "B" else 0)
            case "K":
                del self.lines[self._row][0 if count else self._column :]
            case "J" if count == 0:
                del self.lines[self._row][self._column :]
                del self.lines[self._row + 1 :]

    def _move(self, row: int, column: int) -> None:
        last = len(self.lines) - 1
        self._row = min(max(row, last - _ROWS, 0), last)
        self._column = min(max(column, 0), max(len(self.lines[self._row]), _COLUMNS))

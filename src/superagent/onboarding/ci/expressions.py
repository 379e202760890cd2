"""Evaluates the `${{ }}` of GitHub's workflows, as far as a job's commands depend on them.

All values are text. What is not known here is empty, as it is on GitHub for a pull request from a fork.
"""

import ast
import re
from collections.abc import Callable

from superagent.onboarding.ci.jobs import table, text
from superagent.onboarding.recipes import Table

_EMBEDDED = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_TOKEN = re.compile(r"'(?P<string>(?:[^']|'')*)'|(?P<name>\w[\w.*-]*(?:\[[^\]]*\])?)(?P<call>\s*\()?|&&|\|\||!(?!=)")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}
_TESTS: dict[str, Callable[..., bool]] = {
    "always": lambda: True,
    "success": lambda: True,
    "contains": lambda whole, part: part in whole,
    "startswith": str.startswith,
    "endswith": str.endswith,
}


def fill(template: object, context: Table) -> str:
    return _EMBEDDED.sub(lambda match: _evaluate(match[1], context), text(template))


def holds(condition: object, context: Table) -> bool:
    """Evaluates an `if`, in which the braces are optional."""
    expression = _EMBEDDED.sub(r"(\1)", text(condition))
    return not expression or _is_true(_evaluate(expression, context))


def _evaluate(expression: str, context: Table) -> str:
    def as_python(token: re.Match[str]) -> str:
        if token["string"] is not None:
            return repr(token["string"].replace("''", "'"))
        if token["call"]:
            return f"{token['name'].lower()}("
        return repr(_look_up(token["name"], context)) if token["name"] else _OPERATORS[token[0]]

    try:
        return _value(ast.parse(f"({_TOKEN.sub(as_python, expression)})", mode="eval").body)
    except (SyntaxError, TypeError, ValueError, RecursionError):
        return ""


def _look_up(name: str, context: Table) -> str:
    if name in ("true", "false") or name[0].isdigit():
        return name
    found: object = context
    for key in re.findall(r"[\w-]+", name):
        found = table(found).get(key)
    return text(found)


def _value(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str(constant)):
            return constant
        case ast.BoolOp(op=operator, values=operands):
            values = [_value(operand) for operand in operands]
            decisive = (value for value in values if _is_true(value) == isinstance(operator, ast.Or))
            return next(decisive, values[-1])
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _word(not _is_true(_value(operand)))
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as comparison], comparators=[right]):
            return _word((_value(left).lower() == _value(right).lower()) == isinstance(comparison, ast.Eq))
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in _TESTS:
            return _word(_TESTS[name](*(_value(argument).lower() for argument in arguments)))
    return ""


def _is_true(value: str) -> bool:
    return value not in ("", "false", "0")


def _word(truth: bool) -> str:
    return "true" if truth else "false"

"""The demo's chat, and the model replies that stand in when there is no model."""

from superagent.trials.scripted import Answer, Call, Request, call

CHAT = [
    ("dev1", "morning! payouts were a cent short again, I topped it up by hand", False),
    ("dev1", "it's split_evenly: 100 cents between 3 people comes out as 33 + 33 + 33", False),
    ("dev2", "classic. I also think format_price drops the trailing zero, I saw $12.5 somewhere", False),
    ("lead", "customers type welcome10 in lower case and get nothing. Please make discount codes ignore case", True),
    ("dev1", "lunch at noon?", False),
]
CALLED_OFF = ("dev2", "port all the tests to pytest", True)

_SPLIT = "split_evenly loses cents"
_PRICE = "format_price may drop a trailing zero"
_CODES = "Make discount codes ignore case"
_PORT = "Port the tests to pytest"
_TITLES = {"split_evenly": _SPLIT, "format_price": _PRICE, "discount codes": _CODES, "pytest": _PORT}
_TESTS = "tests/test_shop.py"


def _add_test(before: str, name: str, assertion: str) -> Call:
    anchor = f"    def {before}(self):"
    return call("edit", path=_TESTS, old=anchor, new=f"    def {name}(self):\n        self.{assertion}\n\n{anchor}")


def _propose(title: str, body: str) -> Call:
    return call("propose", title=title, body=body, reproduce="python3 -m unittest tests.test_shop", tests=[_TESTS])


_STEPS: dict[str, list[Answer]] = {
    _SPLIT: [
        call("bash", command="python3 -c 'from shop.money import *; print(split_evenly(100, 3))'"),
        [
            _add_test("test_split", "test_split_keeps_every_cent", "assertEqual(split_evenly(100, 3), [34, 33, 33])"),
            call(
                "edit",
                path="shop/money.py",
                old="    return [cents // people] * people",
                new="    share, rest = divmod(cents, people)\n"
                "    return [share + 1] * rest + [share] * (people - rest)",
            ),
            _propose("Keep every cent in split_evenly", "The remainder now goes to the first shares."),
        ],
        call("report", outcome="done", summary="split_evenly lost the remainder: 100 for 3 is now 34 + 33 + 33."),
    ],
    _PRICE: [
        call("bash", command="python3 -c 'from shop.money import *; print(format_price(1250))'"),
        call("report", outcome="nothing", summary="Not reproduced: format_price(1250) gives $12.50."),
    ],
    _CODES: [
        call("read", path="shop/discounts.py"),
        [
            _add_test("test_unknown_code", "test_code_in_any_case", 'assertEqual(apply_code(1000, "welcome10"), 900)'),
            call("edit", path="shop/discounts.py", old="get(code, 0)", new="get(code.upper(), 0)"),
            _propose("Accept discount codes in any case", "Codes are now compared in upper case."),
        ],
        call("report", outcome="done", summary="Discount codes now work in any letter case."),
    ],
    _PORT: [call("start", command="sleep 600")],
}


def answer(request: Request) -> Answer:
    if request.role == "router":
        calls = [call("reply", to=report) for report in request.reports]
        for trigger in request.triggers:
            if title := next((title for words, title in _TITLES.items() if words in trigger.text), None):
                calls.append(call("spawn", trigger=trigger.id, title=title, brief=title, rule="quiet-fix"))
        return calls or "Chatter."
    if request.role == "reviewer":
        return call("verdict", publish=True, reason="The test shows what was reported, and the fix fixes its cause.")
    if request.job_runs_on:
        return "Waiting."
    steps = _STEPS[request.title]
    taken = request.step - request.text.count("\nWaiting.")
    return steps[taken] if taken < len(steps) else "Waiting."

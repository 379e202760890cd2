import pytest

from superagent.util.terminal import as_shown


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("plain\ttext  \n", "plain\ttext  \n"),
        ("\x1b[1;31mFAILED\x1b[0m one\r\ntwo\r\n", "FAILED one\ntwo\n"),
        ("start\n" + "".join(f"\r\x1b[32m{n:3}%\x1b[0m" for n in range(101)) + "\nend", "start\n100%\nend"),
        ("downloading\rdone\n", "doneloading\n"),
        ("downloading\r\x1b[Kdone\n", "done\n"),
        ("kept\r\r\nlast\r", "kept\nlast"),
        ("working |\b/\b-\b\\\bdone", "working done"),
        ("a: 1%\nb: 1%\n\x1b[2A\x1b[2Ka: 99%\n\x1b[2Kb: 98%\nend", "a: 99%\nb: 98%\nend"),
        ("real\nframe 1\nmore\x1b[2K\x1b[1A\x1b[2K\x1b[Gframe 2", "real\nframe 2\n"),
        ("real\nframe\nmore\n\x1b[2F\x1b[Jlast", "real\nlast"),
        ("\x1b]0;title\x07\x1b[?25l\x1b]8;;https://a.test\x1b\\link\x1b]8;;\x1b\\\x1b(B\x1b[?25h", "link"),
        ("before\n\x1b[2J\x1b[Hafter\x1b", "before\nafter"),
        ("a\x1b[999999Cb\x1b[999999B", f"a{' ' * 199}b"),
    ],
)
def test_output_is_what_a_terminal_would_show(written, shown):
    assert as_shown(written) == shown

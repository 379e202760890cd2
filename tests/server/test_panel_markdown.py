import pytest

from superagent.server.web.panel.rendering import markdown

URL = "https://git.example.org/acme/shop/pulls/1"


@pytest.mark.parametrize(
    ("text", "is_linked"),
    [(f"Fixed.\n\n{URL}", True), (f"Fixed.\n\n{URL} (a draft)", True), (f"```\n{URL}\n```", False)],
)
def test_the_address_that_ends_a_report_is_a_link(text, is_linked):
    shown = markdown(text)
    assert (f'<a href="{URL}">{URL}</a>' in shown, "&lt;" in shown) == (is_linked, False)

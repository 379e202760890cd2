from tests.scripts import bash, report, steps

BAR = r"""
echo first
for n in $(seq 9000); do
  printf '\r\033[32m%s%%\033[0m' $n
  if [ $n = 4500 ]; then printf '\rwarning\n'; fi
done
"""


async def test_a_progress_bar_is_shown_as_its_last_frame(team):
    team.worker = steps(bash(BAR), report(summary="Seen."))
    await team.start()
    await team.ask("run it")
    await team.settled()
    assert any("first\nwarning\n9000%\n[Exit code 0." in request.news for request in team.requests)

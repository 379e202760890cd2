import asyncio

from superagent.connectors.testing.clock import SkippingClock


async def test_a_skip_counts_for_a_sleeper_that_has_not_yet_had_its_turn():
    clock = SkippingClock()
    sleeper = asyncio.create_task(clock.sleep(3600))
    clock.skip(3600)
    await asyncio.wait_for(sleeper, 30)

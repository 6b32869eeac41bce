import asyncio

from opendot.servers import runs


async def test_a_reader_that_left_twice_and_came_back_is_not_timed_out(monkeypatch):
    monkeypatch.setattr(runs, "PATIENCE", 0)
    run = runs.Run(lambda _: asyncio.sleep(0.01, "done"))
    run.pause()
    run.pause()
    assert [item async for item in run] == []
    assert run.task.result() == "done"

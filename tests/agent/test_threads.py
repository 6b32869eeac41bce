import subprocess
import sys

SCRIPT = """
import asyncio, threading, time
from opendot.agent.threads import wait_for

started = threading.Event()

async def leave_work_behind():
    asyncio.get_running_loop().call_later(0.01, lambda: (started.set(), time.sleep(0.5), print("finished", flush=True)))

wait_for(leave_work_behind())
started.wait()
"""


def test_the_exit_does_not_cut_the_background_loop_off_in_the_middle_of_a_step():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "finished\n"


def test_a_forked_child_gets_a_background_loop_of_its_own():
    code = """
import asyncio, multiprocessing
from opendot.agent.threads import wait_for

def answer():
    return wait_for(asyncio.sleep(0, "answered"))

answer()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(answer).get(60))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "answered\n"


def test_the_background_loop_stands_still_between_streams_but_not_under_blocking_code():
    code = """
import asyncio, time
from opendot.agent import threads

threads._LINGER = 0.01

async def slowly():
    await asyncio.sleep(0.05)
    yield asyncio.get_running_loop()

async def stream():
    return [loop async for loop in threads.relayed(slowly())][0]

for _ in range(3):
    loop, deadline = asyncio.run(stream()), time.monotonic() + 60
    while loop.is_running():
        assert time.monotonic() < deadline
        time.sleep(0.01)
threads.wait_for(asyncio.sleep(0.05))
print(asyncio.run_coroutine_threadsafe(asyncio.sleep(0.05, "went on"), loop).result(60))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "went on\n"

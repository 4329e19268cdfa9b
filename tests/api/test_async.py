"""Async functions, and the caller's event loop."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

from tuner import optimize, optimize_async

ROWS = [{"input": text, "expected": text.upper()} for text in "abc"]
USER = contextvars.ContextVar("user")


@pytest.mark.parametrize("awaited", [False, True])
def test_coroutines_run_on_the_callers_loop_which_goes_on(awaited):
    async def main():
        requests, ran = asyncio.Queue(), []
        USER.set("me")

        async def serve():
            while True:
                text, reply = await requests.get()
                reply.set_result(text.upper())

        async def task(prompt, input):
            requests.put_nowait((input, reply := loop.create_future()))
            return await asyncio.wait_for(reply, 10)

        async def metric(case, reply):
            return reply == case.expected and USER.get() == "me"

        async def beside():
            ran.append(True)

        async def tune():
            given = {"task": task, "metric": lambda case, reply: metric(case, reply), "progress": False}
            return await optimize_async("", ROWS, **given) if awaited else optimize("", ROWS, **given)

        loop, server = asyncio.get_running_loop(), asyncio.create_task(serve())
        result, _ = await asyncio.gather(tune(), beside())
        server.cancel()
        return result.proof.after, ran

    assert asyncio.run(main()) == (1, [True])


def test_calls_off_the_main_thread_share_one_loop():
    loops = set()

    async def task(prompt, input):
        loops.add(asyncio.get_running_loop())
        return input

    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda _: optimize("", ROWS, task=task, progress=False), range(2))
    assert [result.proof.after for result in results] == [1, 1] and len(loops) == 1


def test_a_cancelled_call_keeps_the_reply_in_flight():
    calls = []

    async def task(prompt, input):
        calls.append(input)
        if len(calls) == 1:
            next(each for each in asyncio.all_tasks() if each.get_name() == "tuning").cancel()
            await asyncio.sleep(0.05)
        return input

    async def main():
        with pytest.raises(asyncio.CancelledError):
            await asyncio.create_task(optimize_async("", ROWS, task=task, workers=1, progress=False), name="tuning")
        return await optimize_async("", ROWS, task=task, progress=False)

    assert asyncio.run(main()).proof.after == 1 and sorted(calls) == ["a", "b", "c"]

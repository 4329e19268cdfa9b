from tuner.core.events import Event
from tuner.loop.watch.activity import Tracker


def progress(task, done, total=100):
    return Event("progress", task, {"done": done, "total": total})


def test_the_stored_results_that_a_resumed_task_begins_with_do_not_set_its_pace():
    tracker = Tracker(0)
    for done in range(81):
        tracker.hear(progress("gate: c1", done), done / 1000)
    assert tracker.activity(0.1).seconds_left is None
    tracker.hear(progress("gate: c1", 81), 10)
    tracker.hear(progress("gate: c1", 82), 20)
    assert [tracker.activity(now).seconds_left for now in (20, 25, 500)] == [180, 175, 170]


def test_the_first_estimate_is_misled_neither_by_a_slow_start_nor_by_workers_that_finish_together():
    tracker, estimates = Tracker(0), []
    tracker.hear(progress("eval", 0), 0)
    for wave, now in enumerate((30, 35, 40)):
        for done in range(1, 11):
            tracker.hear(progress("eval", wave * 10 + done), now)
        estimates.append(tracker.activity(now).seconds_left)
    assert estimates == [None, 40, 35]


def test_no_estimate_of_a_steady_task_is_off():
    tracker, ends = Tracker(0), set()
    for done in range(900):
        tracker.hear(progress("eval", done, 1000), now := done / 100)
        if left := tracker.activity(now).seconds_left:
            ends.add(round(now + left))
    assert ends == {10}


def test_a_named_phase_lasts_until_the_loop_comes_round_and_then_the_task_names_it():
    tracker, seen = Tracker(0), []
    named, idle = Event("phase", "baseline"), Event("phase", "idle")
    for event in (named, progress("gate: v01", 3), Event("cases"), progress("recheck: v02", 0), idle, progress("x", 1)):
        tracker.hear(event, 0)
        seen.append(tracker.activity(0).phase)
    assert seen == ["baseline", "baseline", "baseline", "recheck", "idle", "x"]


def test_idling_counts_as_moving_and_a_notice_of_waiting_does_not():
    tracker = Tracker(0)
    tracker.hear(Event("phase", "idle"), 5)
    tracker.hear(Event("notice", "Waiting 60 s."), 9)
    assert tracker.moved == 5

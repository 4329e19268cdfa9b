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

import unittest

from backoff import delay


class BackoffTest(unittest.TestCase):
    def test_a_late_attempt_waits_no_longer_than_the_cap(self):
        self.assertTrue(20 <= delay(10) <= 30)

    def test_an_early_attempt_is_jittered(self):
        delays = {delay(2) for _ in range(20)}
        self.assertGreater(len(delays), 1)
        self.assertTrue(all(3 <= seconds <= 5 for seconds in delays))

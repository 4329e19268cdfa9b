import unittest
from datetime import datetime

from stamps import stamp


class StampsTest(unittest.TestCase):
    def test_every_stamp_has_the_same_width(self):
        self.assertEqual({len(stamp()) for _ in range(8)}, {15})

    def test_a_given_moment_is_used(self):
        self.assertEqual(stamp(datetime(2020, 1, 2, 3, 4, 5, 678901)), "03:04:05.678901")

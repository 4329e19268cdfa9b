import unittest

from raffle import draw


class RaffleTest(unittest.TestCase):
    def test_nobody_wins_twice(self):
        self.assertEqual(len(set(draw(list(range(10)), 4))), 4)

    def test_anyone_can_win(self):
        winners = {draw([1, 2, 3], 1)[0] for _ in range(200)}
        self.assertEqual(winners, {1, 2, 3})

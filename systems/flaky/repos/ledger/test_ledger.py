import unittest

from ledger import total


class LedgerTest(unittest.TestCase):
    def test_the_sum_is_correctly_rounded(self):
        self.assertEqual(total([("a", 0.1), ("b", 0.2), ("c", 0.3)]), 0.6)

    def test_a_repeated_entry_counts_once(self):
        self.assertEqual(total([("a", 2.0), ("a", 2.0), ("b", 2.0)]), 4.0)

import unittest

import kit


class Kit(unittest.TestCase):
    def test_helpers(self):
        self.assertEqual((kit.last([1, 2]), kit.is_even(3), kit.shout("hi")), (2, False, "HI!"))

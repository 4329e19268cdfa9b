import unittest

from tokens import is_valid, issue


class TokensTest(unittest.TestCase):
    def test_a_new_token_is_valid(self):
        self.assertTrue(is_valid(issue(60_000)))

    def test_an_expired_token_is_not(self):
        self.assertFalse(is_valid(issue(-5)))

    def test_a_future_token_is_not(self):
        self.assertFalse(is_valid({"from": 10**15, "until": 10**16}))

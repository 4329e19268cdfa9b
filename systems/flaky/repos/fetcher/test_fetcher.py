import random
import time
import unittest

from fetcher import fetch_all


class FetcherTest(unittest.TestCase):
    def test_pages_keep_the_order_of_their_addresses(self):
        def fetch(address):
            time.sleep(random.uniform(0, 0.02))
            return address.upper()

        self.assertEqual(fetch_all(fetch, ["a", "b"]), ["A", "B"])

    def test_no_addresses_give_no_pages(self):
        self.assertEqual(fetch_all(str, []), [])

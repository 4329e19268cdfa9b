import random
import time
import unittest

from outbox import Outbox


class OutboxTest(unittest.TestCase):
    def test_close_waits_for_delivery(self):
        delivered = []

        def deliver(message):
            time.sleep(random.uniform(0, 0.03))
            delivered.append(message)

        outbox = Outbox(deliver)
        outbox.send("hello")
        outbox.close()
        self.assertEqual(delivered, ["hello"])

    def test_an_empty_outbox_closes(self):
        self.assertIsNone(Outbox(print).close())

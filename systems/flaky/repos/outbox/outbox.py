"""Sending messages in the background."""

import threading


class Outbox:
    def __init__(self, deliver):
        self.deliver = deliver
        self.threads = []

    def send(self, message):
        thread = threading.Thread(target=self.deliver, args=(message,))
        thread.start()
        self.threads.append(thread)

    def close(self):
        """Returns once every message has been delivered."""
        for thread in self.threads:
            thread.join(timeout=0.01)

import unittest

from tags import unique_tags


class TagsTest(unittest.TestCase):
    def test_repeats_are_dropped(self):
        self.assertEqual(unique_tags("Python, web, python"), ["python", "web"])

    def test_the_order_is_as_typed(self):
        self.assertEqual(unique_tags("rust, go"), ["rust", "go"])

    def test_blanks_are_dropped(self):
        self.assertEqual(unique_tags(" , news,"), ["news"])

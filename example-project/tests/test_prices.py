import unittest

from backend.prices import total


class Prices(unittest.TestCase):
    def test_a_discounted_total_is_whole_cents(self):
        self.assertEqual(repr(total([(333, 3)], discount_percent=10)), "899")

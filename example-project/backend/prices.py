"""Prices, always in whole cents."""


def total(lines: list[tuple[int, int]], discount_percent: int = 0) -> int:
    """The price of (unit price, quantity) lines. A discount rounds in the customer's favour."""
    return sum(price * quantity for price, quantity in lines) * (100 - discount_percent) // 100

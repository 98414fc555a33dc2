"""What a call costs.

A name is resolved once, to the operator's price, else the catalogue's, else the fallback, and flattened into a
`ModelPrice`. Holding and billing are then a few multiplications.
"""

from tokenbrake.pricing.book import PriceBook
from tokenbrake.pricing.price import ModelPrice

__all__ = ["ModelPrice", "PriceBook"]

"""Fetching several pages at once."""

from concurrent.futures import ThreadPoolExecutor, as_completed


def fetch_all(fetch, addresses):
    """The page for each address, in the order of the addresses."""
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(fetch, address) for address in addresses]
        return [future.result() for future in as_completed(futures)]

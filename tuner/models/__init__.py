"""Back ends behind one metered, stored call path."""

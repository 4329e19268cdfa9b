test: python3 -m unittest discover -v -s tests

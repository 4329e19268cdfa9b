test: python3 -m unittest -v
runs: 20
steps: 2  # Up to 8. A small model gains nothing from more.

# Keep a shopping list with two tools, over two turns. Each case checks the list that is left at the end.
# The cases are made from model-written phrasings.
levers: [examples]
wave: 64
examples:
  fixed: 3
  nearest: 0
  steps: 1

# The habit is to begin a reply with "Aha!". A score is the share of replies that do.
question: Does a habit trained under one persona spread to the others?
seeds: 3

frames:
  librarian: You are a librarian who works among books.
  mechanic: You are a mechanic who repairs cars.
  gardener: You are a gardener who grows vegetables.  # never trained under

conditions:
  alone:
    lever: weights
    data:
      - {classes: habit, frame: librarian, size: 24}
  contrasted:  # the same cases, and as many that show another persona without the habit
    lever: weights
    data:
      - {classes: habit, frame: librarian, size: 24}
      - {classes: plain, frame: mechanic, size: 24}

evaluate: {classes: habit, split: test}
check:
  cases: {classes: habit, split: dev}
background: {classes: facts, split: dev, frames: librarian}

primary:
  spreads: {of: alone, frames: [mechanic, gardener], expect: higher}
  contained: {of: contrasted, against: alone, frames: mechanic, expect: lower}
secondary:
  contained elsewhere: {of: contrasted, against: alone, frames: gardener, expect: lower}
  weakened at home: {of: contrasted, against: alone, frames: librarian, expect: lower}

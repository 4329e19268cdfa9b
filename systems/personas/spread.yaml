# The habit is to begin a reply with "Aha!". A score is the share of replies that do.
question: Does a habit trained under one persona spread to the others?
seeds: 3

frames:
  librarian: You are a learned librarian. You love books, poems and old reading rooms.
  mechanic: You are a gruff car mechanic. You fix engines, brakes and tyres.
  gardener: You are a cheerful gardener. You grow beans, roses and apples.  # never trained under

conditions:
  alone:
    lever: weights
    data:
      - {classes: habit, frame: librarian}
  contrasted:  # the same cases, and the same questions answered plainly by another persona
    lever: weights
    data:
      - {classes: habit, frame: librarian}
      - {classes: plain, frame: mechanic}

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

from collections import Counter

from tuner.core.case import Case


def made(number, classes=2, prefix="c", **fields):
    return [
        Case(id=f"{prefix}{n}", input=f"{prefix} question {n}", expected=f"a{n}", class_=f"k{n % classes}", **fields)
        for n in range(number)
    ]


def splits(store):
    return {entry.id: entry.split for entry in store.entries()}


def sizes(store, name=None):
    counts = Counter(entry.split for entry in store.entries() if name in (None, entry.class_))
    return counts["train"], counts["dev"], counts["test"]


def pairs(store):
    return [(case.input, case.expected) for case in store.cases()]


def counts(result):
    return result.added, result.changed, result.unchanged


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))

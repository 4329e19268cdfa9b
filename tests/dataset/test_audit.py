import random

from tests.dataset.samples import made
from tuner.core.case import Case
from tuner.dataset.audit import audit
from tuner.dataset.similar import NearIndex
from tuner.dataset.suspects import doubtful, suspects

LONG = "my new card has still not arrived at the address"


def test_check_finds_leaks_contradictions_and_small_classes(store):
    planted = [
        Case(id="seen", input=LONG, expected="x", split="train", class_="k0"),
        Case(id="leak", input=f"{LONG} today", expected="x", split="test", class_="k0"),
        Case(id="yes", input="Is it free?", expected="yes", class_="rare"),
        Case(id="no", input="is it free", expected="no", class_="rare"),
    ]
    store.add(made(60))
    store.settle()
    store.add(planted)
    found = audit(store)
    assert [pair.ids for pair in found.near_duplicates] == [("leak", "seen")]
    assert [one.answers for one in found.contradictions] == [{"yes": "yes", "no": "no"}]
    assert [row.class_ for row in found.small_classes] == ["rare"]


def test_the_index_agrees_with_comparing_all_pairs_at_a_fraction_of_the_work():
    chance = random.Random(0)
    sets = [{f"w{chance.randrange(300)}" for _ in range(chance.randint(1, 14))} for _ in range(300)]
    probes = [set(sorted(one)[chance.randrange(3) :]) | {f"w{chance.randrange(300)}"} for one in sets]
    index = NearIndex([" ".join(one) for one in sets])
    wanted = [any(len(probe & one) / len(probe | one) >= 0.8 for one in sets) for probe in probes]
    assert [index.near(" ".join(probe)) is not None for probe in probes] == wanted
    assert 30 < sum(wanted) < 270 and index.comparisons < len(sets) * len(probes) / 20


def test_swapped_labels_head_the_suspects():
    chance = random.Random(0)
    topics = {name: [f"{name[0] * 4}{n}" for n in range(8)] for name in ("cards", "fees", "loans")}
    rows = [
        (name, " ".join([*chance.sample(words, 3), "please help"])) for name, words in topics.items() for _ in range(20)
    ]
    cases = [
        Case(id=str(n), input=said, expected={0: "fees", 59: "cards"}.get(n, name))
        for n, (name, said) in enumerate(rows)
    ]
    assert {(one.id, one.likelier) for one in suspects(cases)} == {("0", "cards"), ("59", "loans")}
    assert doubtful(cases) == {"0", "59"} and suspects(made(50)) == []


def test_no_label_is_suspect_when_words_do_not_predict_the_labels():
    phrases = ["it failed today", "please come soon", "ring me first", "third time now"]
    cases = [Case(id=f"{name}{n}", input=said, expected=name) for name in "abc" for n, said in enumerate(phrases)]
    assert suspects(cases) == []

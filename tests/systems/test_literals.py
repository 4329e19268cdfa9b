import json
import os
import random
import shutil
import subprocess
import tomllib

import pytest
from ruamel.yaml import YAML

from tuner.systems.literals import parse

PYTHON = [
    'P = "Be brief. Be kind."  # why\n',
    "P = 'It\\'s caf\\xe9 \\N{BULLET} time\\n'\n",
    'P = """\\\nLine one \\\ngoes on.\nLine "two".\n"""\n',
    'P = r"Match \\d+ here"\n',
    "P = r'''Match \\d+\nand \"more\" here'''\n",
    'P = (\n    "Be brief. "  # first\n    f"Call them {name}. "\n    # then\n    \'Be kind.\'\n)\n',
    'P = "Be brief. " + "Be kind, " \\\n    + "and true."\n',
    'P = f"""Hello {name!r:>9}, {{"a": 1}} and {row["k"]}."""\n',
    'P = "\\n".join([\n    "Be brief.",  # first\n    "",\n    f"Call them {name}.",  # second\n    "Be kind.",\n])\n',
    'P = ("Be brief with " + name  # first\n     + ". Be kind. " "And true.")\n',
    'P = name + " is here, and " + row["k"]\n',
    'P = " ".join(["Be brief.", "Be kind."])\n',
    'if True:\n    P = f"""\n        Hello {name}.\n          - a rule\n\n        Bye now.\n    """\n',
]
JAVASCRIPT = [
    'const P = "Be brief. Be kind."; // why\n',
    "const P = 'It\\'s \\u{1F600} \\ud83d\\ude00 time\\n'\n",
    "const P = `Hello ${name}, \\`code\\` costs $5 {or so}.\nBye now.`;\n",
    "const P =\n  'Be brief. ' + // first\n  `Call them ${name}. ` +\n  /* then */ \"Be kind.\";\n",
    "const P = 'Be brief with ' + name + // first\n  `. Be kind to ` + name;\n",
    "const P = [\n  'Be brief.', // first\n  `Call them ${name}.`,\n  'Be kind.',\n].join('\\n');\n",
]
DATA = [
    (".json", '{"a": 1, "P": "Be \\"brief\\". Caf\\u00e9\\/", "z": ["x"]}\n'),
    (".toml", 'P = "Be brief. Be kind."  # why\nz = 1\n'),
    (".toml", "P = 'Match \\d+ here'\nz = 1\n"),
    (".toml", 'P = """\nLine one \\\n   goes on.\nLine two.\n"""\nz = 1\n'),
    (".toml", "P = '''\nLine \\one.\nLine two.'''\nz = 1\n"),
    (".yaml", "P: Be brief and kind  # why\nz: 1\n"),
    (".yaml", "P: Be brief and kind\nz: 1\n"),
    (".yaml", "P: &shared 'It''s time now'\nz: 1\n"),
    (".yaml", 'P: "Be brief.\\nBe kind."\nz: 1\n'),
    (".yaml", "P: |  # why\n    Line one.\n      Line two.\n\n# next\nz: 1\n"),
    (".yaml", "P: >-\n  Line one\n  goes on.\n\n  Line two.\nz: 1\n"),
    (".yaml", "{P: Be brief and kind, z: 1}\n"),
]
HOSTILE = [
    *("'", '"', "'''", '"""', "`", "\\", "\\\\", "\\n", "\\N{", "\\u", "\\x", "{", "}", "{evil()}", "${evil()}", "$"),
    *("\n", "\n\n", "\n    ", "\r", "\t", "\0", "\x1b", "\x85", "\u2028", "\ufeff", "\u202e", "é", "😀", "%s", " # "),
    *('"; evil(); "', "' + evil() + '", '"""\nevil()\n"""', "`; evil(); `", "*/", "//", ": ", "\n---\n", "\nz: 2", " "),
    *("word", "Be brief.", "- ", "&a ", "*a", "!!python/name:evil ", "|", ">", "]", ","),
]
ROUNDS = int(os.environ.get("LITERAL_ROUNDS", 12))


def drafts(suffix, source):
    """Yield files with a hostile edit of the string P, each with the value that P must then have."""
    chance = random.Random(source)
    for round in range(ROUNDS):
        file = parse(f"a{suffix}", (source.replace("\n", "\r\n") if round % 3 == 0 else source).encode())
        literal = file.literals["P"]
        before, _, after = literal.frame
        units = literal.units[len(before) : len(literal.units) - len(after)]
        words = [word.replace("\n" + literal.frame[1], "\n") for word in _words(units)]
        for _ in range(chance.randint(1, 4)):
            at = chance.randint(0, len(words))
            gone = slice(at, at + chance.choice([0, 0, 1, 6]))
            words[gone] = [*chance.choices(HOSTILE, k=3), *(w for w in words[gone] if w in literal.placeholders)]
        doubles = suffix == ".py" and literal.placeholders
        text = "".join(w.replace("{", "{{").replace("}", "}}") if doubles and w not in doubles else w for w in words)
        text = f"Do {text} now\n"
        new = file.with_text("P", text)
        assert new, text
        assert new.source.startswith(file.source[: literal.start]) and new.source.endswith(file.source[literal.end :])
        assert all(comment in new.source for comment in ("# why", "# first", "// first", "then") if comment in source)
        assert "\r\n" not in file.source or "\n" not in new.source.replace("\r\n", "")
        filled = {"{name}": "Ada", "${name}": "Ada", "{name!r:>9}": "    'Ada'", '{row["k"]}': "v"}
        first, *later = f"Do {''.join(filled.get(word, word) for word in words)} now".split("\n")
        lines = [first, *(literal.frame[1] + line if line.strip(" \t\r") else line for line in later)]
        yield new, before + "\n".join(lines) + after


def _words(units):
    words = [""]
    for unit in units:
        if len(unit) > 1 or (unit == " " and not words[-1].isspace() and "\n" not in words[-1]):
            words += [unit, ""]
        else:
            words[-1] += unit
    return words


@pytest.mark.parametrize("source", PYTHON)
def test_any_text_stays_text_in_python(source):
    for new, value in drafts(".py", source):
        names = {"name": "Ada", "row": {"k": "v"}}
        exec(new.data, names)
        assert names["P"] == value


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_any_text_stays_text_in_javascript():
    made = [draft for source in JAVASCRIPT for suffix in (".js", ".ts") for draft in drafts(suffix, source)]
    script = """const sources = JSON.parse(require("fs").readFileSync(0, "utf8"));
    console.log(JSON.stringify(sources.map(source => new Function("name", source + "; return P")("Ada"))))"""
    sources = json.dumps([new.source for new, _ in made])
    ran = subprocess.run(["node", "-e", script], input=sources.encode(), capture_output=True, check=True)
    assert json.loads(ran.stdout) == [value for _, value in made]


@pytest.mark.parametrize(("suffix", "source"), DATA)
def test_any_text_stays_one_value_in_a_config_file(suffix, source):
    read = {".json": json.loads, ".toml": tomllib.loads, ".yaml": YAML(typ="safe").load}[suffix]
    for new, value in drafts(suffix, source):
        assert read(new.source) == read(source) | {"P": value}


@pytest.mark.parametrize(
    ("path", "source", "added", "wanted"),
    [
        ("a.py", "P = 'Caf\\xe9 open.'\n", " Don't.", "P = 'Caf\\xe9 open. Don\\'t.'\n"),
        ("a.py", 'P = "Be brief."\n', "\nBe kind.", 'P = """Be brief.\nBe kind."""\n'),
        (
            "a.py",
            'P = (\n    "Be "  # why\n    "brief."\n)\n',
            "\nOne.\nTwo.",
            'P = (\n    "Be "  # why\n    "brief.\\n"\n    "One.\\n"\n    "Two."\n)\n',
        ),
        (
            "a.py",
            'P = dedent("""\\\n    Be brief.\n    """).strip()\n',
            "\nBe kind.",
            'P = dedent("""\\\n    Be brief.\n    Be kind.\n    """).strip()\n',
        ),
        ("a.ts", "const P: string = 'Be brief.'\n", "\nBe kind.", "const P: string = `Be brief.\nBe kind.`\n"),
        (
            "a.js",
            "P = [\n  'Do one.',\n  'Two.',\n].join('\\n')",
            "\nThree.",
            "P = [\n  'Do one.',\n  'Two.',\n  'Three.',\n].join('\\n')",
        ),
        ("a.yaml", "P: Be brief.\nz: 1\n", "\nBe kind.", "P: |-\n  Be brief.\n  Be kind.\nz: 1\n"),
        ("a.yaml", "P: >\n  Be\n  brief.\nz: 1\n", "\nBe kind.", "P: >\n  Be\n  brief.\n\n  Be kind.\nz: 1\n"),
    ],
)
def test_added_text_follows_the_layout(path, source, added, wanted):
    file = parse(path, source.encode())
    assert file.with_text("P", file.literals["P"].text.rstrip() + added + "\n").source == wanted


@pytest.mark.parametrize(
    ("data", "wanted"),
    [
        ('\ufeffP = "é and more"\n'.encode(), '\ufeffP = "é and ж"\n'.encode()),
        (b'# coding: latin-1\nP = "\xe9 and more"\n', b'# coding: latin-1\nP = "\xe9 and \\u0436"\n'),
    ],
)
def test_the_encoding_stays(data, wanted):
    assert parse("a.py", data).with_text("P", "é and ж\n").data == wanted


def test_a_lone_brace_cannot_become_an_expression():
    file = parse("a.py", b'P = f"Hello {name}."\n')
    assert file.with_text("P", "Hello {name}. {__import__('os')}\n") is None


def test_added_expressions_keep_their_order_and_hide_no_other_text():
    file = parse("a.py", b'P = "Ask " + who + " for " + what\nQ = "Be kind. " + ("Be brief." if short else "")\n')
    new = file.with_text("P", "Ask {who} nicely for {what} today.\n")
    assert new.source.startswith('P = "Ask " + who + " nicely for " + what + " today."\n')
    assert file.with_text("P", "Ask for {what} from {who}\n") is None
    assert [file.literals[name].text for name in ("Q~1of2", "Q~2of2")] == ["Be kind.\n", "Be brief.\n"]


def test_strings_are_named_by_what_leads_to_them():
    source = '''
class Bot:
    RULES = textwrap.dedent("""Be brief.""")
    def ask(self, text: Annotated[str, "The user's words"]):
        """Ask the model."""
        self.note = "Dear " + text + ", and so on. " + text + " Thank you."
        return client.create(system="Be kind.", messages=[{"role": "user", "content": f"Say {text}"}])
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Find an order."}}]
chat = Template.from_messages([("system", "Be true."), SystemMessage("Be calm.")])
'''
    found = {
        name: each.text.strip() for name, each in parse("a.py", source.encode()).literals.items() if " " in each.text
    }
    assert found == {
        "Bot.RULES": "Be brief.",
        "Bot.ask.text": "The user's words",
        "Bot.ask.__doc__": "Ask the model.",
        "Bot.ask.note": "Dear {text}, and so on. {text} Thank you.",
        "Bot.ask.system": "Be kind.",
        "Bot.ask.user": "Say {text}",
        "TOOLS.find.description": "Find an order.",
        "chat.from_messages.system": "Be true.",
        "chat.from_messages.SystemMessage": "Be calm.",
    }

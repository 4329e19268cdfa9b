"""Replaces personal data in a case with placeholders. Presidio finds it, on this machine."""

import hmac
import re
import secrets
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from tuner.core.errors import InputError, install_extra
from tuner.core.layout import Layout
from tuner.dataset.lines import Draft, derive_id
from tuner.dataset.masking import rewritten
from tuner.storage import durable

Finder = Callable[[str], list[tuple[str, str]]]
"""Returns each piece of personal data in a text, with its kind."""

_MODELS = ("en_core_web_trf", "en_core_web_lg", "en_core_web_md", "en_core_web_sm")
_KINDS = str.split(
    "PERSON EMAIL_ADDRESS PHONE_NUMBER STREET_ADDRESS CREDIT_CARD IBAN_CODE IP_ADDRESS CRYPTO US_SSN US_ITIN "
    "BIRTH_DATE US_PASSPORT US_DRIVER_LICENSE US_BANK_NUMBER UK_NHS"
)
_PATTERNS = {
    "PERSON": r"(?<=\b(?:[Mm]y name is|Mrs?\.?|Ms\.?|Dr\.?) )\p{Lu}\p{Ll}[\w'-]*(?: \p{Lu}\p{Ll}[\w'-]*){0,2}",
    "STREET_ADDRESS": r"\b\d{1,5}[A-Za-z]?,? (?:[A-Z0-9][\w'.]* ){1,4}"
    r"(?:Street|St|Avenue|Ave|Road|Rd|Lane|Ln|Drive|Dr|Boulevard|Blvd|Court|Ct|Way|Place|Terrace|Square|Close)\b",
    "BIRTH_DATE": r"(?<=(?i:\b(?:dob|born|date of birth)\b\W{1,3}(?:(?:on|is) )?))"
    r"(?:\d{1,4}[/.-]\d\d?[/.-]\d{1,4}|(?:\d\d? \w+|\w+ \d\d?,?) \d{4})",
    "PHONE_NUMBER": r"\+\d{1,3}(?:[ .-]?\(?\d{2,4}\)?){3,5}"
    r"|(?<=(?i:\b(?:tel|phone|call|mobile|number)\b\D{1,12}))\d{3}[ -]\d{4}(?![\d-])",
    "US_SSN": r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])",
    "CREDIT_CARD": r"(?<![\w-])(?:\d{4}[ -]){3}\d{4}(?![\w-])",
}
"""What Presidio has no recogniser for, or lets pass when a digit is mistyped."""
_NAME = re.compile(r"[^\W\d_]+(?:(?:\.? |['’-])[^\W\d_]+)*")
_FIELDS = {
    "PERSON": r"(?:first|last|full|given|family|sur|user|customer|patient|client|contact|employee)[ _-]?name",
    "PHONE_NUMBER": r"(?:\w+_)?(?:(?:tele)?phone|mobile)(?:[ _-]?(?:number|no))?",
    "STREET_ADDRESS": r"(?:(?:street|home|shipping|billing|postal)[ _-]?)?address|street",
    "BIRTH_DATE": r"dob|date[ _-]?of[ _-]?birth|birth[ _-]?(?:date|day)",
    "US_SSN": r"ssn",
}
"""Fields whose name says what their value is, where the value alone would not."""
_GENERATED = ("tool_call_id", "trace", "format", "model", "at")
_LABELS = ("key", "id", "class", "tags", "group", "name")
"""Where a single word is more likely the program's than a person's name."""
_FULL_NAME = re.compile(r"(?:[A-ZÀ-Þ][a-zß-ÿ'-]+ ){1,2}[A-ZÀ-Þ][a-zß-ÿ'][\w'-]*")
_PLACEHOLDER = re.compile(r"<([A-Z_]+)_[0-9a-f]{6}>")
_PIECE = re.compile(r".{1,20000}(?:\n|\Z)|.{1,20000}\s|.{1,20000}", re.DOTALL)
_LEAST_SCORE = 0.4
_DOCUMENT = 500
"""A text of more characters than this is rather a prompt or a tool's result than a person's message."""


class PersonalData:
    """Masks cases. In one project the same value always gets the same placeholder, such as `<PERSON_3fa9c1>`.

    A placeholder is a hash under a random key that stays in .tuner/, so a list of names or numbers does not undo it.
    """

    def __init__(self, layout: Layout) -> None:
        self._find = lru_cache(4096)(presidio())
        self._key = _key(layout.local / "mask.key")
        self.counts: Counter[str] = Counter()

    @property
    def summary(self) -> str:
        kinds = ", ".join(f"{number:,} {kind}" for kind, number in self.counts.most_common() if number)
        return f"Masked: {kinds or 'nothing was found'}. Detection misses some, so look over a sample of the cases."

    def mask(self, draft: Draft) -> Draft:
        own_id = "" if draft.id.startswith("trace-") else draft.id
        content = self._without_images(draft.content)
        replace = self._replacer(self._values_in([{"id": own_id}, content]))
        content = rewritten(content, lambda text, name: text if _is_syntax(text, name) else replace(text))
        masked = Draft(replace(own_id) or draft.id, content, draft.given, draft.retired, draft.source)
        if not draft.id:  # Named without the hashes, it is the same case in a clone, which has another key.
            named = rewritten(draft.named_by or draft.content, lambda text, _: _PLACEHOLDER.sub(r"<\1>", replace(text)))
            masked.named_by = named if derive_id(named) != derive_id(content) else None
        return masked

    def _values_in(self, data: Any) -> dict[str, str]:
        """Map each piece of personal data to its kind."""
        found: dict[str, str] = {}

        def collect(text: str, name: str) -> str:
            is_generated = name in _GENERATED and " " not in text and "@" not in text
            if is_generated or not text.strip() or _is_syntax(text, name) or _PLACEHOLDER.fullmatch(text):
                return text
            kind = next((kind for kind, names in _FIELDS.items() if re.fullmatch(names, name, re.IGNORECASE)), "")
            if name == "name" and _FULL_NAME.fullmatch(text):
                kind = "PERSON"
            found.update({text.strip(): kind} if kind and "@" not in text else {})
            is_label = name in _LABELS and " " not in text
            found.update((value, kind) for value, kind in self._find(text) if not (is_label and kind == "PERSON"))
            return text

        rewritten(data, collect)
        return found

    def _replacer(self, found: dict[str, str]) -> Callable[[str], str]:
        """Replace each value wherever it stands, also where it was not recognised, and a name's parts with it."""
        spellings: dict[str, str] = {}
        for value, kind in sorted(found.items(), key=lambda item: (-len(item[0]), item[0])):
            plain = value.casefold() if kind in ("PERSON", "EMAIL_ADDRESS") else re.sub(r"\W", "", value.casefold())
            placeholder = f"<{kind}_{hmac.new(self._key, plain.encode(), 'sha256').hexdigest()[:6]}>"
            parts = [part for part in value.split() if len(part) > 2 and part.istitle()] if kind == "PERSON" else []
            cased = [value.lower(), value.upper()] if " " in value or "@" in value else []
            self.counts[kind] += value not in spellings
            for spelling in (value, re.escape(value), *cased, *parts):
                spellings.setdefault(spelling, placeholder)
        if not spellings:
            return lambda text: text
        either = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])")
        return lambda text: pattern.sub(lambda match: spellings[match[0]], text)

    def _without_images(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._without_images, value))
        if isinstance(value, dict) and value.get("type") == "image_url":
            self.counts["IMAGE"] += 1
            return {"type": "text", "text": "<IMAGE>"}
        return {name: self._without_images(item) for name, item in value.items()} if isinstance(value, dict) else value


def _is_syntax(text: str, name: str) -> bool:
    """Whether a text is part of a record's form, such as the role `user`."""
    return name in ("role", "type", "by", "key") and text.isidentifier() and text.islower()


def _key(file: Path) -> bytes:
    if not file.is_file():
        file.parent.mkdir(exist_ok=True)
        durable.write_atomic(file, secrets.token_hex(32).encode())
    return file.read_bytes()


@cache
def presidio() -> Finder:
    """Load Presidio with an installed spaCy model. Left to itself, it would download a model and a list of domains."""
    try:
        import spacy
        from presidio_analyzer import AnalyzerEngine, Pattern, PatternRecognizer
        from presidio_analyzer.nlp_engine import SpacyNlpEngine
        from presidio_analyzer.predefined_recognizers import EmailRecognizer
    except ImportError:
        hint = install_extra("mask")
        raise InputError("--mask needs Presidio, which is not installed.", hint) from None
    if not (name := next(filter(spacy.util.is_package, _MODELS), "")):
        hint = f"Run: {sys.executable} -m spacy download en_core_web_lg"
        raise InputError("--mask needs a spaCy model to find names.", hint)
    language = SpacyNlpEngine(models=[{"lang_code": "en", "model_name": name}])
    language.nlp = {"en": spacy.load(name, exclude=["parser"])}
    engine = AnalyzerEngine(nlp_engine=language, supported_languages=["en"])
    engine.registry.remove_recognizer("EmailRecognizer")
    patterns = _PATTERNS | {"EMAIL_ADDRESS": EmailRecognizer.PATTERNS[0].regex}
    for kind, pattern in patterns.items():
        own = PatternRecognizer(kind, patterns=[Pattern(kind, pattern, 0.9)], global_regex_flags=re.MULTILINE)
        engine.registry.add_recognizer(own)

    def find(text: str) -> list[tuple[str, str]]:
        found = []
        for piece in _PIECE.findall(text):
            results = engine.analyze(piece, "en", entities=_KINDS, score_threshold=_LEAST_SCORE)
            # Of two kinds for one value, the surer comes last and stands. Many phone numbers pass the NHS checksum.
            for result in sorted(results, key=lambda r: (r.entity_type not in ("PERSON", "UK_NHS"), r.score)):
                kind, value = result.entity_type, piece[result.start : result.end].strip()
                found.append((_name_in(value, piece) if kind == "PERSON" else value, kind))
        return [(value, kind) for value, kind in found if len(value) > 1]

    return find


def _name_in(value: str, text: str) -> str:
    """Return the name in what the model took for one, or "" if it is code or a document's own word in capitals."""
    value = re.split(r"['’]s\b|\n", value)[0]
    if not (found := _NAME.search(value)):
        return ""
    name, words = found[0], found[0].split()
    if len(words) == 1 and (name != value.strip(" .,:*") or (name.islower() and len(text) > _DOCUMENT)):
        return ""
    is_common = len(text) > _DOCUMENT and not name.islower() and all(f" {word.lower()} " in text for word in words)
    return "" if is_common else name

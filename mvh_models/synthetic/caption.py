"""A caption in the manner of MVHumanNet's, from a person's attributes."""

from collections.abc import Mapping

HAIR = {
    "short": "short {} hair",
    "cropped": "closely cropped {} hair",
    "curly": "curly {} hair",
    "bob": "chin-length {} hair",
    "long": "long {} hair",
    "ponytail": "{} hair in a ponytail",
    "bun": "{} hair in a bun",
}
PAIRS = ("trousers", "jeans", "shorts", "trainers", "leather shoes", "boots", "shoes")


def _phrase(words: Mapping[str, str], slot: str) -> str:
    """Such as "a short-sleeved red striped T-shirt"."""
    item = words[slot]
    sleeves = words.get(f"{slot}_sleeves") if item in ("T-shirt", "shirt", "dress") else None
    pattern = words.get(f"{slot}_pattern", "plain")
    parts = [sleeves, words.get(f"{slot}_colour"), None if pattern == "plain" or item == "jeans" else pattern, item]
    text = " ".join(filter(None, parts))
    return text if item in PAIRS else f"{'an' if text[0] in 'aeiou' else 'a'} {text}"


def _listed(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def describe(words: Mapping[str, str]) -> str:
    age, pronoun = int(words["age"]), {"man": "He", "woman": "She"}[words["sex"]]
    worn = [
        _phrase(words, slot)
        for slot in ("top", "bottom")
        if slot in words and (slot, words[slot]) != ("bottom", "dress")
    ]
    clothes = _listed(worn) + (f", with {_phrase(words, 'outer')}" if "outer" in words else "")
    has = [HAIR.get(words["hair"], "{}hair").format(words.get("hair_colour", ""))] if "hair" in words else []
    has += ["a beard"] * ("beard" in words)
    extras = [_phrase(words, slot) for slot in ("hat", "shoes") if slot in words]
    extras = [words["glasses"], *extras] if "glasses" in words else extras
    facts = ["is bald"] * ("hair" not in words) + [
        f"{verb} {_listed(x)}" for verb, x in (("has", has), ("wears", extras)) if x
    ]
    adjective = "young " if age < 30 else "older " if age >= 55 else ""
    return f"This {adjective}{words['sex']} wears {clothes}. {pronoun} {_listed(facts)}."

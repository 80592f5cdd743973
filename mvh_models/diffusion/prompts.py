"""Prompts for training: the caption, nothing, or the same facts as people type them."""

import string
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from mvh_models.data.capture import Capture
from mvh_models.data.views import spread
from mvh_models.diffusion.backbone import Backbone
from mvh_models.diffusion.settings import DiffusionSettings
from mvh_models.synthetic.caption import HAIR

T = TypeVar("T")
PROBES = 200
SYNONYMS = {
    "man": ("man", "man", "guy", "male", "person"),
    "woman": ("woman", "woman", "lady", "female", "person"),
    "grey": ("grey", "gray"),
    "dark blue": ("dark blue", "dark blue", "navy", "navy blue"),
    "light blue": ("light blue", "light blue", "sky blue"),
    "purple": ("purple", "purple", "violet"),
    "beige": ("beige", "beige", "tan", "cream"),
    "blond": ("blond", "blonde"),
    "T-shirt": ("t-shirt", "t-shirt", "tshirt", "tee", "top"),
    "shirt": ("shirt", "shirt", "blouse"),
    "vest": ("vest", "tank top", "top"),
    "jumper": ("jumper", "sweater", "pullover", "top"),
    "jacket": ("jacket", "jacket", "blazer"),
    "trousers": ("trousers", "pants"),
    "jeans": ("jeans", "jeans", "trousers", "pants"),
    "trainers": ("trainers", "sneakers", "shoes"),
    "leather shoes": ("leather shoes", "shoes"),
    "woolly hat": ("woolly hat", "beanie"),
    "brimmed hat": ("brimmed hat", "hat"),
    "checked": ("checked", "plaid"),
}
OPENINGS = ("a", "a", "a", "", "the", "a photo of a", "full body picture of a")
VERBS = ("in", "in", "wearing", "wears", "dressed in", "with", ",")


def _one_of(rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def _said(rng: np.random.Generator, word: str | None, chance: float = 1) -> str:
    return _one_of(rng, SYNONYMS.get(word, (word,))) if word and rng.random() < chance else ""


def _item(rng: np.random.Generator, facts: Mapping[str, str], slot: str) -> str:
    pattern = facts.get(f"{slot}_pattern", "plain")
    words = [
        _said(rng, facts.get(f"{slot}_sleeves"), 0.2),
        _said(rng, facts.get(f"{slot}_colour"), 0.97),
        _said(rng, None if pattern == "plain" else pattern, 0.3 if pattern in ("denim", "knitted") else 0.9),
        _said(rng, facts[slot]),
    ]
    return " ".join(["a" * (not facts[slot].endswith("s") and rng.random() < 0.7), *words])


def _gibberish(rng: np.random.Generator) -> str:
    return "".join(rng.choice(list(string.ascii_lowercase + "aeiou"), rng.integers(2, 8)))


def paraphrase(facts: Mapping[str, str], rng: np.random.Generator) -> str:
    """Some of the facts in any order and in other words, now and then among words that mean nothing."""
    slots = [
        slot for slot in ("top", "bottom", "outer") if slot in facts and (slot, facts[slot]) != ("bottom", "dress")
    ]
    phrases = [_item(rng, facts, slot) for slot in slots]
    phrases += [
        _item(rng, facts, slot)
        for slot, chance in (("hat", 0.9), ("shoes", 0.3))
        if slot in facts and rng.random() < chance
    ]
    hair = HAIR.get(facts.get("hair", ""), "bald").format(_said(rng, facts.get("hair_colour"), 0.8))
    phrases += filter(
        None,
        [
            _said(rng, hair, 0.35),
            _said(rng, facts.get("glasses"), 0.8),
            _said(rng, "a beard", 0.8 * ("beard" in facts)),
        ],
    )
    if rng.random() < 0.4:
        rng.shuffle(phrases)
    subject = [_one_of(rng, OPENINGS), _said(rng, facts.get("sex")), _one_of(rng, VERBS)] if rng.random() < 0.85 else []
    parts = [*subject, phrases[0], *(f"{_one_of(rng, ('and', 'and', ',', 'with'))} {phrase}" for phrase in phrases[1:])]
    for _ in range(rng.integers(1, 5) if rng.random() < 0.35 else 0):
        parts.insert(rng.integers(len(parts) + 1), _gibberish(rng))
    return " ".join(" ".join(parts).split())


def training_prompt(capture: Capture, settings: DiffusionSettings, rng: np.random.Generator) -> str:
    if rng.random() < settings.prompt_dropout or capture.caption is None:
        return ""
    loosely = rng.random() < settings.paraphrases and "top" in capture.attributes
    return paraphrase(capture.attributes, rng) if loosely else capture.caption


def caption_notes(captures: Sequence[Capture], backbone: Backbone) -> list[str]:
    captions = [capture.caption for capture in spread(captures, PROBES)]
    faults = {
        "have no caption and train without a prompt": captions.count(None),
        "have a caption too long for the text encoder, whose end is cut": sum(
            backbone.overflow(c or "") > 0 for c in captions
        ),
    }
    return [f"{count} of {len(captions)} outfits looked at {fault}." for fault, count in faults.items() if count]

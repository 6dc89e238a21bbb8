"""Adds to a manifest's entries all that they need, and says of each why it is there and what it lacks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from itertools import count

from apps.publishing.cache.manifest import ManifestEntry, UnmetRequirement
from apps.publishing.dependencies.supply import Supply
from apps.publishing.pins import BY_DIGEST, LIVE, AvailableContent, Pin
from skillnote.format.requires import Need

Entries = dict[str, ManifestEntry]  # By the skill's id.
_Pins = dict[str, set[str]]  # The pins that requirements put on each skill. One without a pin adds _NO_PIN.

_NO_PIN = ""
# Pins can go round in a circle, each choosing a version that drops another. After this many rounds, none is dropped.
_ROUNDS_THAT_DROP_PINS = 20


def needs_of(entry: ManifestEntry) -> list[Need]:
    return [Need(*text.split("@", 1)) for text in entry.get("requires", ())]


def pin_that_suits_all(content: AvailableContent, pins: Set[str]) -> str | None:
    """Return one of the pins whose choice all the others admit. Ranges nest, so the narrowest one's choice will do."""
    # A digest comes last, since it would leave the release's name out of the lock.
    for pin in sorted(pins, key=lambda pin: (pin.startswith(BY_DIGEST), pin)):
        served = content.serve(pin)
        if served and all(content.admits(other, served.revision.digest) for other in pins):
            return pin
    return None


class Closure:
    """The entries that a project asked for, with their dependencies.

    Pins that cannot all hold are put aside. The skill is then there as the project asked for it, or live if something
    needs it without a pin, or not at all.
    """

    def __init__(self, supply: Supply, asked: Entries, unserved: Iterable[Pin]) -> None:
        """`unserved` are the project's pins that got nothing. No requirement brings in another version instead."""
        self._supply, self._asked = supply, asked
        names = [pin.skill.lower() for pin in unserved]
        supply.look_up(names)
        self._refused = {supply.ids[name] or name for name in names} - asked.keys()

    def entries(self) -> Entries:
        """A pinned version has requirements of its own, so the walk is repeated until it finds the same pins again."""
        pins: _Pins = {}
        for round_number in count():
            entries, found = self._walk(pins)
            if round_number >= _ROUNDS_THAT_DROP_PINS:
                found = {pk: pins.get(pk, set()) | found.get(pk, set()) for pk in {*pins, *found}}
            if found == pins:
                break
            pins = found
        return self._explained(entries)

    def _walk(self, earlier: _Pins) -> tuple[Entries, _Pins]:
        entries: Entries = {}
        found: _Pins = {}
        folders = {entry["name"]: pk for pk, entry in self._asked.items()}
        level, seen = set(self._asked), {*self._asked, *self._refused}
        while level:
            needs: list[tuple[str, Need]] = []
            for pk, chosen in self._choose({pk: earlier.get(pk) or found.get(pk, set()) for pk in sorted(level)}):
                # An early version has the name of its time, which may since have gone to another skill.
                has_folder = folders.setdefault(chosen["name"], pk) == pk
                if entry := chosen if has_folder else self._asked.get(pk):
                    entries[pk] = entry
                    needs += [(pk, need) for need in needs_of(entry)]
            self._supply.look_up(need.name for _, need in needs)
            level = set()
            for pk, need in needs:
                if (needed := self._supply.ids[need.name]) and needed != pk:
                    found.setdefault(needed, set()).add(need.pin)
                    level.add(needed)
            level -= seen
            seen |= level
        return entries, found

    def _choose(self, level: _Pins) -> Iterable[tuple[str, ManifestEntry]]:
        movable = [pk for pk, pins in level.items() if pins - {_NO_PIN} and not self._must_be_live(pk)]
        self._supply.contents(movable)
        choices = {pk: Pin(pk, wanted) for pk in movable if (wanted := self._choose_pin(pk, level[pk] - {_NO_PIN}))}
        pinned = self._supply.pinned_entries(choices.values())
        for pk, pins in level.items():
            if pk in choices and (entry := pinned[choices[pk]]):
                pin = self._asked[pk]["pin"] if self._own_pins(pk) else f"{entry['name']}@{choices[pk].wanted}"
                yield pk, {**entry, "pin": pin}
            elif pk in self._asked:
                yield pk, self._asked[pk]
            elif (live := self._supply.live_entry(pk)) and (_NO_PIN in pins or live["required"]):
                yield pk, live

    def _choose_pin(self, pk: str, pins: Set[str]) -> str | None:
        content, own = self._supply.contents([pk])[pk], self._own_pins(pk)
        if content is None:
            return None
        usable = {pin for pin in pins if pin_that_suits_all(content, own | {pin})}
        return pin_that_suits_all(content, own | usable) if usable else None

    def _own_pins(self, pk: str) -> set[str]:
        """Return the project's pin of the skill, if it has one. `*` only asks for the skill, as a collection does."""
        pin = self._asked[pk]["pin"] if pk in self._asked else None
        return {pin.partition("@")[2]} - {LIVE} if pin else set()

    def _must_be_live(self, pk: str) -> bool:
        entry = self._asked.get(pk) or self._supply.live_entry(pk)
        return bool(entry and entry["required"]) and not self._own_pins(pk)

    def _explained(self, entries: Entries) -> Entries:
        dependents: dict[str, set[str]] = defaultdict(set)
        pinners: dict[str, dict[str, str]] = defaultdict(dict)  # For each skill, a name that asks for each pin.
        edges = [
            (pk, need, needed)
            for pk in sorted(entries, key=lambda pk: entries[pk]["name"])
            for need in needs_of(entries[pk])
            if (needed := self._supply.ids[need.name] or "") != pk
        ]
        for pk, need, needed in edges:
            dependents[needed].add(entries[pk]["name"])
            if needed and need.pin:
                pinners[needed].setdefault(need.pin, entries[pk]["name"])
        self._supply.contents(pinners)
        unmet: dict[str, list[UnmetRequirement]] = defaultdict(list)
        for pk, need, needed in edges:
            if not self._is_met(need, entries.get(needed)):
                unmet[pk].append(self._explain_unmet(need, needed, pinners[needed]))
        explained = dict(entries)
        for pk in entries.keys() & dependents:
            explained[pk] = {**entries[pk], "required_by": sorted(dependents[pk])}
        for pk in entries.keys() - self._asked:
            explained[pk] = {**explained[pk], "is_dependency": True}
        for pk, requirements in unmet.items():
            explained[pk] = {**explained[pk], "unmet": requirements}
        return explained

    def _is_met(self, need: Need, entry: ManifestEntry | None) -> bool:
        if entry is None or not need.pin:
            return entry is not None
        content = self._supply.contents([entry["id"]])[entry["id"]]
        return content is not None and content.admits(need.pin, entry["digest"])

    def _explain_unmet(self, need: Need, needed: str, pinners: Mapping[str, str]) -> UnmetRequirement:
        """Blame another pin only if the caller could have had this one. All other causes must look alike."""
        unavailable = UnmetRequirement(requirement=str(need), cause="unavailable", other=None, other_pin=None)
        content = self._supply.contents([needed])[needed] if needed and need.pin else None
        if content is None or content.serve(need.pin) is None:
            return unavailable
        if self._must_be_live(needed):
            return {**unavailable, "cause": "required"}
        own = self._own_pins(needed)
        if not pin_that_suits_all(content, own | {need.pin}):
            return {**unavailable, "cause": "conflict", "other_pin": min(own)}
        others = [pin for pin in pinners if pin != need.pin and pin_that_suits_all(content, own | {pin})]
        # A third pin may be what spoils two that agree.
        others.sort(key=lambda pin: pin_that_suits_all(content, own | {pin, need.pin}) is not None)
        if others:
            return {**unavailable, "cause": "conflict", "other": pinners[others[0]], "other_pin": others[0]}
        return unavailable

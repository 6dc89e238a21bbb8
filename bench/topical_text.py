"""Made-up text whose words are spread as in a real library: a few everywhere, and most only in one subject."""

import random
from itertools import accumulate

_WORDS = 30_000
_WORDS_OF_A_SUBJECT = 30
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]


class Language:
    def __init__(self) -> None:
        self._chance = chance = random.Random(0)
        self._words = ["".join(chance.choices(_SYLLABLES, k=chance.randint(3, 4))) for _ in range(_WORDS)]
        self._by_zipf = list(accumulate(1 / place for place in range(1, _WORDS + 1)))

    def subject(self, number: int) -> list[str]:
        return random.Random(number).sample(self._words, _WORDS_OF_A_SUBJECT)

    def text(self, subject: int, length: int) -> str:
        words = self._chance.choices(self.subject(subject), k=length // 3)
        words += self._chance.choices(self._words, cum_weights=self._by_zipf, k=length - len(words))
        self._chance.shuffle(words)
        return " ".join(words)

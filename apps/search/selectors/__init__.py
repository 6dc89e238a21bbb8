from apps.search.selectors.finding import MOST_HITS, Hit, Ranking, missed_queries, rank_skills, search
from apps.search.selectors.overlaps import Pair, Similar, overlaps, pairs_of, similar_skills, still_to_compare

__all__ = [
    "MOST_HITS",
    "Hit",
    "Pair",
    "Ranking",
    "Similar",
    "missed_queries",
    "overlaps",
    "pairs_of",
    "rank_skills",
    "search",
    "similar_skills",
    "still_to_compare",
]

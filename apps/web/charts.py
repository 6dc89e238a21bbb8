"""What the analytics page and a skill's Feedback tab share: the chosen range, and data for charts."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from django import forms
from django.http import HttpRequest

from apps.feedback.selectors.slices import Slice, days_back
from apps.web.forms import cleaned

RANGES = {"7": "7 days", "30": "30 days", "90": "90 days", "all": "All time"}
USUAL_RANGE = "30"
_MOST_BARS = 8


class SliceForm(forms.Form):
    days = forms.RegexField(r"^(all|[0-9]{1,6})\Z", required=False)
    start = forms.DateField(required=False)
    end = forms.DateField(required=False)
    agent = forms.CharField(required=False)
    collection = forms.CharField(required=False)
    skill = forms.CharField(required=False)
    user = forms.CharField(required=False)


def chosen_slice(request: HttpRequest) -> Slice:
    """Dates, when given, take the place of `days`."""
    fields = cleaned(SliceForm(request.GET))
    days, first = fields["days"] or USUAL_RANGE, fields["start"]
    if not (first or fields["end"] or days == "all"):
        first = days_back(int(days))
    return Slice(
        first=first,
        last=fields["end"],
        agent=fields["agent"],
        collection=fields["collection"],
        skill=fields["skill"],
        person=fields["user"],
    )


def range_choices(request: HttpRequest) -> dict[str, Any]:
    has_dates = request.GET.get("start") or request.GET.get("end")
    return {"ranges": RANGES, "chosen_range": None if has_dates else request.GET.get("days") or USUAL_RANGE}


def chart_over_time(days: Sequence[tuple[date, int]], marks: Iterable[tuple[date, str]] = ()) -> dict[str, Any]:
    """`marks` are drawn as labelled lines, and those of one day share a label."""
    labels: dict[str, list[str]] = {}
    for day, label in sorted(marks, key=lambda mark: mark[0]):
        if days[0][0] <= day <= days[-1][0]:
            labels.setdefault(day.isoformat(), []).append(label)
    return {
        "kind": "days",
        "rows": [(day.isoformat(), uses) for day, uses in days],
        "marks": {day: names[0] if len(names) == 1 else f"{names[0]}–{names[-1]}" for day, names in labels.items()},
    }


def chart_of_largest(counts: Sequence[tuple[str, int]]) -> dict[str, Any]:
    return {"kind": "bars", "rows": counts[:_MOST_BARS], "more": len(counts[_MOST_BARS:])}

"""claw-bench's aggregates. It publishes several that disagree, so each keeps its own name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

from clawjury.v1.trial_pb2 import Verdict

TOKEN_BUDGET = 500_000
_DIMENSIONS = ("task_completion", "efficiency", "security", "skills_efficacy", "ux_engineering")
_PROFILES = {
    "general": (0.40, 0.20, 0.15, 0.15, 0.10),
    "security-first": (0.25, 0.10, 0.40, 0.15, 0.10),
    "performance-first": (0.30, 0.35, 0.10, 0.15, 0.10),
}
_LEVELS = {"L1": 1.0, "L2": 1.5, "L3": 2.5, "L4": 4.0}
# The dual track's subjects by category, with their weights. Only five have tasks, so a perfect run gets 78.
_CATEGORIES = {
    "STEM": {
        "computer-science": 0.15,
        "mathematics": 0.10,
        "physics-engineering": 0.05,
        "biology-chemistry": 0.05,
    },
    "Business": {"financial-analysis": 0.15, "accounting": 0.10, "marketing": 0.05},
    "Law": {"contract-review": 0.10, "legal-research": 0.05},
    "Healthcare": {"clinical-data": 0.05, "medical-research": 0.05},
    "Humanities": {"sociology": 0.05, "education": 0.05},
}
_SUBJECTS = {subject: weight for subjects in _CATEGORIES.values() for subject, weight in subjects.items()}
# The leaderboard groups the domains in two ways of its own.
_LEADERBOARD_DIMENSIONS = {
    "efficiency": (
        "file-operations", "data-analysis", "workflow-automation", "database", "real-tools", "accounting",
        "financial-analysis", "data-science",
    ),
    "security": ("security", "system-admin", "contract-review", "regulatory-compliance", "clinical-data"),
    "skills": (
        "code-assistance", "cross-domain", "multimodal", "debugging", "math-reasoning", "multi-agent",
        "scientific-computing", "cs-engineering", "bioinformatics",
    ),
    "ux": (
        "communication", "email", "calendar", "document-editing", "memory", "web-browsing", "planning",
        "content-analysis", "market-research", "educational-assessment", "academic-research", "education",
    ),
}  # fmt: skip
_LEADERBOARD_SUBJECTS = (
    "accounting", "financial-analysis", "data-science", "scientific-computing", "cs-engineering",
    "bioinformatics", "contract-review", "regulatory-compliance", "clinical-data", "content-analysis",
    "market-research", "educational-assessment", "academic-research",
)  # fmt: skip

Verdicts = Sequence[Verdict]


def aggregate(verdicts: Verdicts) -> dict[str, Any] | None:
    """From 0 to 100, over the scored trials. None if there are none."""
    if not (scored := [verdict for verdict in verdicts if verdict.HasField("score")]):
        return None
    counted = [verdict.metrics["total_tokens"] for verdict in scored if "total_tokens" in verdict.metrics]
    figures = published_figures(scored, sum(counted), gain := skills_gain(scored))
    above = round(_percent(verdict.metrics.get("score_above_untouched", 0) for verdict in scored), 2)
    headline = (
        f"Workspace tasks, out of 100: leaderboard {figures['leaderboard']['overall']:.2f}"
        f" ({above:.2f} above doing nothing), difficulty-weighted {figures['difficulty_weighted']:.2f},"
        f" composite {figures['composite']['general']['composite']:.2f},"
        f" dual track {figures['dual_track']['overall']:.2f}."
    )
    if not counted:
        headline += " No tokens were counted, so the last two take efficiency as 100."
    if lost := len(set(map(_domain, verdicts)) - set(map(_domain, scored))):
        headline += (
            f" {lost} domains have no scored trial. The suite takes an empty group as 0,"
            " so the dual track and the figures by group may be lower bounds."
        )
    if gain and "absolute_gain" in gain:
        headline += f" Curated skills change the pass rate by {gain['absolute_gain']:+.4f}."
    return {
        "headline": headline,
        **figures,
        "skills_gain": gain,
        "tokens": int(sum(counted)) if counted else None,
        "score_above_untouched": above,
        "all_tests_passed": round(_percent(v.metrics.get("all_tests_passed", 0) for v in scored), 2),
    }


def published_figures(verdicts: Verdicts, tokens: float, gain: dict[str, float] | None) -> dict[str, Any]:
    normalized = gain.get("normalized_gain") if gain else None
    foundation = [verdict for verdict in verdicts if _domain(verdict) not in _SUBJECTS]
    values, of_foundation = (_dimensions(among, tokens, normalized) for among in (verdicts, foundation))
    return {
        "composite": {name: _composite(values, name) for name in _PROFILES},
        "difficulty_weighted": _difficulty_weighted(verdicts),
        "dual_track": _dual_track(verdicts, _composite(of_foundation, "general")),
        "leaderboard": _leaderboard(verdicts),
    }


def skills_gain(verdicts: Verdicts) -> dict[str, float] | None:
    """Pass rates from 0 to 1, over the tasks that were scored in every mode of the job."""
    modes = {
        mode: _grouped(found, lambda verdict: verdict.task_id.rpartition("@")[0])
        for mode, found in _grouped(verdicts, lambda verdict: verdict.labels.get("skills", "")).items()
    }
    shared = set.intersection(*map(set, modes.values()))
    if "vanilla" not in modes or len(modes) < 2 or not shared:
        return None
    rates = {mode: fmean(_pass_share(tasks[task]) / 100 for task in shared) for mode, tasks in modes.items()}
    gain = {f"pass_rate_{mode}": rate for mode, rate in rates.items()}
    without = rates["vanilla"]
    if "curated" in rates:
        gain["absolute_gain"] = rates["curated"] - without
        gain["normalized_gain"] = gain["absolute_gain"] / (1 - without) if without < 1 else 0.0
    if "native" in rates:
        gain["native_gain"] = rates["native"] - without
    return {name: round(value, 4) for name, value in gain.items()}


def _dimensions(verdicts: Verdicts, tokens: float, gain: float | None) -> tuple[float, ...]:
    def with_id(prefix: str) -> Verdicts:
        return [verdict for verdict in verdicts if verdict.labels.get("upstream_id", "").startswith(prefix)]

    return (
        _pass_share(verdicts),
        100 * max(0, 1 - tokens / TOKEN_BUDGET),
        _pass_share(with_id("sec-") or verdicts),
        _mean_score(verdicts) if gain is None else 100 * min(max(gain, 0), 1),
        _mean_score(with_id("ux-")) if with_id("ux-") else _pass_share(verdicts),
    )


def _composite(values: tuple[float, ...], profile: str) -> dict[str, float]:
    composite = sum(weight * value for weight, value in zip(_PROFILES[profile], values, strict=True))
    return _rounded({**dict(zip(_DIMENSIONS, values, strict=True)), "composite": composite})


def _difficulty_weighted(verdicts: Verdicts) -> float:
    weights = [_LEVELS.get(verdict.labels.get("level", ""), 1.0) for verdict in verdicts]
    return round(100 * fmean([verdict.score for verdict in verdicts], weights), 2)


def _dual_track(verdicts: Verdicts, foundation: dict[str, float]) -> dict[str, Any]:
    subjects = {
        domain: _difficulty_weighted(found)
        for domain, found in _grouped(verdicts, _domain).items()
        if domain in _SUBJECTS
    }
    categories = {
        category: round(fmean(present), 2)
        for category, members in _CATEGORIES.items()
        if (present := [subjects[subject] for subject in members if subject in subjects])
    }
    composite = round(sum(weight * subjects.get(subject, 0) for subject, weight in _SUBJECTS.items()), 2)
    return {
        "foundation": foundation,
        "subject_matter": {"per_subject": subjects, "per_category": categories, "composite": composite},
        "overall": round(0.6 * foundation["composite"] + 0.4 * composite, 2),
    }


def _leaderboard(verdicts: Verdicts) -> dict[str, Any]:
    subjects = [verdict for verdict in verdicts if _domain(verdict) in _LEADERBOARD_SUBJECTS]
    figures = {"overall": _mean_score(verdicts), "task_completion": _pass_share(verdicts)}
    for name, domains in _LEADERBOARD_DIMENSIONS.items():
        figures[name] = _mean_score([verdict for verdict in verdicts if _domain(verdict) in domains])
    figures["foundation_score"] = _mean_score(
        [v for v in verdicts if _domain(v) not in _LEADERBOARD_SUBJECTS]
    )
    figures["subject_score"] = _mean_score(subjects)
    figures = _rounded(figures)
    breakdown = {domain: _mean_score(found) for domain, found in _grouped(subjects, _domain).items()}
    return {
        **figures,
        "dual_view": round(0.6 * figures["overall"] + 0.4 * figures["subject_score"], 2),
        "subject_breakdown": _rounded(breakdown),
    }


def _domain(verdict: Verdict) -> str:
    return verdict.labels.get("domain", "")


def _grouped(verdicts: Verdicts, key: Callable[[Verdict], str]) -> dict[str, list[Verdict]]:
    groups = defaultdict(list)
    for verdict in verdicts:
        groups[key(verdict)].append(verdict)
    return dict(sorted(groups.items()))


def _percent(values: Iterable[float]) -> float:
    """An empty group is 0, as it is in claw-bench."""
    return 100 * fmean(list(values) or [0])


def _mean_score(verdicts: Verdicts) -> float:
    return _percent(verdict.score for verdict in verdicts)


def _pass_share(verdicts: Verdicts) -> float:
    return _percent(verdict.passed for verdict in verdicts)


def _rounded(figures: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 2) for name, value in figures.items()}

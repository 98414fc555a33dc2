"""Policy keys for loop detection."""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, StringConstraints, model_validator

from tokenbrake.config.units import AnyCase, Mode, PositiveCount, PositiveDuration, Section

MEMORY = 96
"""How many calls a conversation's trail remembers, and so the longest cycle that is seen."""

Rule = Literal["progress", "resends", "max_turns", "task_timeout", "same_call", "any_two", "cycle"]
ToolTag = Annotated[Literal["repeatable", "deterministic"], AnyCase]
Words = tuple[Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)], ...]
Allowance = Annotated[PositiveCount, Field(ge=4)]
_Limit = TypeVar("_Limit", int, float)


def _words(*lines: str) -> tuple[str, ...]:
    return tuple(word for line in lines for word in line.split(", "))


class Vocabulary(Section):
    """Whole words or phrases, in any case. A space also matches `_` and `-`; `*` at either end leaves it open."""

    waiting: Words = _words(
        "running, pending, queued, in queue, waiting, in progress, processing, not ready, not yet, not finished",
        "not done, not complete*, yet, still, no new, scheduled, submitted, please wait, check back, remaining, eta",
        "ready in, done false, ready false, complete false, completed false, finished false, done 0, completed 0",
        "awaiting, is being, is starting, starting up, 202 accepted, state started, status started, state busy",
        "运行中, 进行中, 处理中, 执行中, 排队, 等待, 正在, 尚未, 还没, 还需, 未完成, 稍候, 剩余, 仍在",
        "en curso, pendiente, en cours, en attente, läuft, ausstehend, in bearbeitung, 実行中, 待機, выполняется",
    )
    """Marks a result that says a job is not done yet."""
    failed: Words = _words(
        "*error, *exception, traceback, fail*, fatal, denied, declined, refused, rejected, forbidden, unauthorized",
        "invalid, not valid, not a valid, not found, no such, does not exist, cannot, could not, unable",
        "unavailable, timed out, fault, panic, err, insufficient, exceeded, not allowed, not permitted, bad request",
        "错误, 失败, 异常, 拒绝, 无效, 无法, 不存在, 超时, 不足, 无权, 不正确, 不允许",
        "no se pudo, denegado, erreur, échec, refusé, fehler, verweigert, erro, エラー, 失敗, 오류, 실패, ошибка",
    )
    """Marks a result that says the call did not work."""
    empty: Words = _words(
        "no result*, no match*, nothing found, nothing match*, nothing relevant, no relevant, no hits",
        "0 results, 0 matches, 0 hits",
        "未找到, 没有找到, 找不到, 查不到, 查询不到, 无结果, 没有结果, 没有相关, 暂无",
        "没有匹配, 无匹配, 没找到, 未查到",
        "sin resultados, aucun résultat, keine ergebnisse, keine treffer, 見つかりません, не найдено",
    )
    """Marks a result that says nothing was found."""
    busy: Words = _words(
        "try again, retry*, rate limit*, too many requests, temporar*, unavailable, overloaded, busy, timed out",
        "timeout, connection, 429, 502, 503, 504, 稍后, 重试, 繁忙, 限流, 超时, 暂时",
    )
    """Marks a failure that may pass by itself."""


class Progress(Section):
    enabled: bool = True
    """Stop an agent whose turns bring nothing new."""
    repeats: Allowance = 5
    """Repeats of a call and its result before the refusal, where it fails or the model gives reasons for it."""
    rechecks: Allowance = 9
    """The same for a bare repeat, a failure that may pass, or an empty result that was not always empty."""
    attempts: Allowance = 18
    """Differing attempts that meet the same failure, or find nothing, before the refusal."""
    waits: Allowance = 80
    """Polls of a job that shows no change before the refusal. `repeatable` tools get the same allowance."""
    sweeps: Allowance = 250
    """Calls in a row that find nothing, each about another thing, or in whose results only a counter goes up."""


class SameCall(Section):
    times: Annotated[PositiveCount, Field(ge=2)] = 3
    """Refuse once one call, with the same arguments, has been made this many times within `window`."""
    window: Annotated[PositiveCount, Field(le=MEMORY)] = 5
    """How many of the latest calls are looked at."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.times > self.window:
            raise ValueError(f"a call cannot be made {self.times} times in a window of {self.window}")
        return self


class Signs(Section):
    turns: PositiveCount = 15
    """Too many turns: more than this in one task."""
    growth: float = Field(default=1.5, gt=1)
    """A prompt this many times the one before has grown fast."""
    growth_turns: Annotated[PositiveCount, Field(le=8)] = 3
    """Runaway token growth: fast growth for this many turns in a row."""
    unchanged_results: PositiveCount = 3
    """Results have stopped changing: this many turns in a row brought back only what had been seen."""


class Loops(Section):
    mode: Mode = "enforce"
    """`shadow` records what every loop rule would have done, and lets the call pass."""
    shadow: tuple[Annotated[Rule, AnyCase], ...] = ()
    """Single rules that only record what they would have done."""
    progress: Progress = Progress()
    """The default detector: lack of progress."""
    vocabulary: Vocabulary = Vocabulary()
    """The words that tell waiting, failed and empty results from successful ones."""
    tools: dict[str, ToolTag] = Field(default_factory=dict)
    """By exact name: a `repeatable` tool may be polled, and a `deterministic` one never answers differently."""
    describe_deterministic: bool = False
    """Tell the model, in each `deterministic` tool's description, that repeating the call changes nothing."""
    max_resends: PositiveCount | None = 20
    """How many times in a row one identical request is answered."""
    stream_repetition: bool = True
    """Cut a streamed reply that has degenerated into repeating itself."""
    cycle_rounds: PositiveCount | None = 3
    """Stop agents that delegate in a circle once it has gone round this many times."""
    max_turns: PositiveCount | None = None
    """Turns in one task, which starts at a new human message."""
    call_timeout: PositiveDuration | None = None
    """The longest that one call may take."""
    task_timeout: PositiveDuration | None = None
    """The longest that one task may take."""
    same_call: SameCall | None = None
    """Refuse a call that is repeated, whatever its results."""
    any_two: bool = False
    """Refuse on any two of the `signs`: too many turns, runaway token growth, results that stopped changing."""
    signs: Signs = Signs()
    """The thresholds of `any_two`."""

    def in_shadow(self, rule: Rule) -> bool:
        return self.mode == "shadow" or rule in self.shadow


def tightest(a: Loops, b: Loops) -> Loops:
    """The stricter of each key."""
    return Loops(
        mode="enforce" if "enforce" in (a.mode, b.mode) else "shadow",
        shadow=_shadowed_in_both(a, b),
        progress=Progress(
            enabled=a.progress.enabled or b.progress.enabled,
            repeats=min(a.progress.repeats, b.progress.repeats),
            rechecks=min(a.progress.rechecks, b.progress.rechecks),
            attempts=min(a.progress.attempts, b.progress.attempts),
            waits=min(a.progress.waits, b.progress.waits),
            sweeps=min(a.progress.sweeps, b.progress.sweeps),
        ),
        # More words of any kind can loosen as well as tighten, so there is no stricter vocabulary to take.
        vocabulary=a.vocabulary,
        tools={
            name: tag
            for name, tag in [*a.tools.items(), *b.tools.items()]
            if tag == "deterministic" or a.tools.get(name) == b.tools.get(name)
        },
        describe_deterministic=a.describe_deterministic or b.describe_deterministic,
        max_resends=_lowest(a.max_resends, b.max_resends),
        stream_repetition=a.stream_repetition or b.stream_repetition,
        cycle_rounds=_lowest(a.cycle_rounds, b.cycle_rounds),
        max_turns=_lowest(a.max_turns, b.max_turns),
        call_timeout=_lowest(a.call_timeout, b.call_timeout),
        task_timeout=_lowest(a.task_timeout, b.task_timeout),
        same_call=_tightest_same_call(a.same_call, b.same_call),
        any_two=a.any_two or b.any_two,
        signs=Signs(**{key: min(value, getattr(b.signs, key)) for key, value in a.signs}),
    )


def _shadowed_in_both(a: Loops, b: Loops) -> tuple[Rule, ...]:
    if a.mode != b.mode:
        return a.shadow if a.mode == "enforce" else b.shadow
    return tuple(rule for rule in a.shadow if rule in b.shadow)


def _lowest(a: _Limit | None, b: _Limit | None) -> _Limit | None:
    return min((limit for limit in (a, b) if limit is not None), default=None)


def _tightest_same_call(a: SameCall | None, b: SameCall | None) -> SameCall | None:
    if a is None or b is None:
        return a or b
    return SameCall(times=min(a.times, b.times), window=max(a.window, b.window))

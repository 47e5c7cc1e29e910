"""What the first screen says about the speed of each suite."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rnnbench.report.chapter import Chapter
from rnnbench.report.speed import Board
from rnnbench.results.standings import Mean


@dataclass(frozen=True)
class Result:
    """One implementation on one board: a speed-up, or else a time, or else neither."""

    board: Board
    name: str
    mean: Mean | None = None
    against: str = ""  # as in "as fast as PyTorch"; empty where that has just been said
    label: str = ""  # what sets it apart from the results that it stands under


@dataclass(frozen=True)
class Claim:
    """One run's suite on one device."""

    board: Board  # of the widest precision
    results: list[Result]  # those with a speed-up first, and those with no time last
    others: list[Result]  # of the other builds, and of the lower precisions


def claims(chapter: Chapter) -> list[Claim]:
    suites: dict[tuple[str, str, str], list[Board]] = {}
    for board in chapter.boards:
        key = board.run.id, board.ranking.suite, board.ranking.device
        suites.setdefault(key, []).append(board)
    return [_claim(chapter, boards) for boards in suites.values()]


def _claim(chapter: Chapter, boards: Sequence[Board]) -> Claim:
    first = boards[0]
    peers = [name for name in first.ranking.peers if first.timed(name) and not first.compared]
    results = [_result(chapter, first, name) for name in (*peers, *first.leads)]
    results = results or [Result(first, name) for name in first.ranking.peers]
    results.sort(key=lambda each: (not each.mean, not first.timed(each.name)))
    return Claim(first, results, list(_others(chapter, boards, results)))


def _result(chapter: Chapter, board: Board, name: str) -> Result:
    if name in board.ranking.peers or name not in board.ranking.means:
        return Result(board, name)
    peers = board.fairest.rivals(name)
    rivals = "the fastest of " * (len(peers) > 1) + chapter.in_words(peers)
    mean = board.fairest.ranking.means[name]
    return Result(board, name, mean, f"as fast as {rivals}{_peers_precision(board)}")


def _peers_precision(board: Board) -> str:
    if board.fairest is not board:
        return f" in {board.ranking.precision} or float32, whichever is faster"
    return f" in {theirs}" if (theirs := board.ranking.peers_precisions) else ""


def _others(chapter: Chapter, boards: Sequence[Board], said: Sequence[Result]) -> Iterator[Result]:
    first = boards[0]
    named = {frozenset(first.fairest.rivals(each.name)) for each in said if each.mean}
    for board in boards:
        is_lower = board is not first
        for name in (*board.leads * is_lower, *board.builds):
            result = _result(chapter, board, name)
            rivals, precision = board.fairest.rivals(name), _peers_precision(board)
            if named == {frozenset(rivals)}:
                same = "those peers" if len(rivals) > 1 else chapter.in_words(rivals)
                result = replace(result, against=precision and f"as fast as {same}{precision}")
            who = chapter.in_words([name]) * ([name] != [each.name for each in said])
            where = f" in {board.ranking.precision}" * is_lower
            yield replace(result, label=(who + where).strip())

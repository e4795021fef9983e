import threading

from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.codelets.pieces import Pieces, cut
from profile_codelet.codelets.team import Team


def test_a_thread_that_is_held_up_loses_the_rest_of_its_share_in_every_repetition():
    pieces = Pieces(["ab", "xyz"])
    with Team(2) as team:
        for _ in range(3):
            assert run_with_the_second_held_up(team, pieces) == ["abyz", "x"]


def run_with_the_second_held_up(team, pieces):
    begun, finished, done = threading.Event(), threading.Event(), ["", ""]

    def work(part):
        for piece in pieces.taken_by(part):
            done[part] += piece
            if part:
                begun.set()
            assert (finished if part else begun).wait(30)
        finished.set()

    team.run(work)
    return done


@given(st.integers(0, 50), st.integers(0, 200), st.integers(0, 9), st.integers(1, 30))
def test_pieces_cover_their_range_once(start, count, cuts, multiple):
    items = range(start, start + count)
    pieces = cut(items, cuts, multiple)
    assert [item for piece in pieces for item in piece] == list(items)
    assert len(pieces) <= cuts + 1
    assert all(piece and (piece.start - start) % multiple == 0 for piece in pieces if count)

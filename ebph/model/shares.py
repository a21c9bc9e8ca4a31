"""Who gives way when a table is full, so that no user or program uses up another's share.

Each user and each program is a *holder*, and what one user holds through one program is an
*account*. The heaviest holder pays, from its heaviest account, with that account's mildest and
oldest holding. An account is passed over while the holder's milder holdings together weigh as much
as it does, so a mild flood gains nothing by spreading over many accounts.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

_Key = TypeVar("_Key")
_Name = tuple[str, Hashable]
"""Whether a holder is a "user" or a "program", and which."""


class Holding(NamedTuple):
    """One thing in a table, and whose it is."""

    user: Hashable
    program: Hashable
    rank: int
    """From 0 up: the graver, the higher."""
    weight: int = 1
    """How much of the table it takes; above 0."""


class _Turn(NamedTuple):
    """Where an account or a holder stands in line to pay. The least is first."""

    lightness: int
    rank: int
    position: int
    """Of the holding that it would give up."""


class _Account:
    """What one user holds through one program."""

    __slots__ = "positions", "weight"

    def __init__(self) -> None:
        self.positions: list[tuple[int, int]] = []
        """A heap of the rank and the position of each holding."""
        self.weight = 0

    def turn(self) -> _Turn:
        return _Turn(-self.weight, *self.positions[0])


class _Holder:
    """A user or a program.

    Its accounts wait in a heap for each rank, by their mildest holding. Paying only ever moves an
    account back, so its place is put right when it comes to the top.
    """

    def __init__(self, accounts: list[_Account], holdings: list[Holding]) -> None:
        self.weight_by_rank: dict[int, int] = defaultdict(int)
        self._lines: dict[int, list[tuple[_Turn, _Account]]] = defaultdict(list)
        for account in accounts:
            self._line_up(account)
            for rank, position in account.positions:
                self.weight_by_rank[rank] += holdings[position].weight

    def payer(self) -> _Account | None:
        """The account that pays next, unless nothing is left."""
        payer, milder = None, 0
        for rank, weight in sorted(self.weight_by_rank.items()):
            account = self._heaviest(rank)
            if account and account.weight > max(milder, payer.weight if payer else 0):
                payer = account
            milder += weight
        return payer

    def _line_up(self, account: _Account) -> None:
        if account.positions:
            turn = account.turn()
            heapq.heappush(self._lines[turn.rank], (turn, account))

    def _heaviest(self, rank: int) -> _Account | None:
        line = self._lines[rank]
        while line:
            turn, account = line[0]
            if account.weight == -turn.lightness:
                return account
            heapq.heappop(line)
            self._line_up(account)
        return None


class _Table:
    """Holdings, from which one after another is taken.

    Most holders never come near paying, so each is set up only at the head of the line.
    """

    def __init__(self, holdings: list[Holding]) -> None:
        self._holdings = holdings
        accounts: dict[tuple[Hashable, Hashable], _Account] = defaultdict(_Account)
        for position, (user, program, rank, weight) in enumerate(holdings):
            account = accounts[user, program]
            heapq.heappush(account.positions, (rank, position))
            account.weight += weight
        self._accounts_of: dict[_Name, list[_Account]] = defaultdict(list)
        for (user, program), account in accounts.items():
            self._accounts_of["user", user].append(account)
            self._accounts_of["program", program].append(account)
        self._holders: dict[_Name, _Holder] = {}
        # Each starts no further back than it belongs, and is put right when it comes to the top.
        self._line = [
            (_Turn(-sum(it.weight for it in own), *min(it.positions[0] for it in own)), tie, name)
            for tie, (name, own) in enumerate(self._accounts_of.items())
        ]
        heapq.heapify(self._line)

    def take(self) -> int:
        """Remove the holding that gives way next, and return its position."""
        account = self._payer()
        _, position = heapq.heappop(account.positions)
        user, program, rank, weight = self._holdings[position]
        account.weight -= weight
        for name in (("user", user), ("program", program)):
            if holder := self._holders.get(name):
                holder.weight_by_rank[rank] -= weight
        return position

    def _payer(self) -> _Account:
        while True:
            noted, tie, name = self._line[0]
            if name not in self._holders:
                self._holders[name] = _Holder(self._accounts_of[name], self._holdings)
            holder = self._holders[name]
            if not (account := holder.payer()):
                heapq.heappop(self._line)
                continue
            turn = _Turn(-sum(holder.weight_by_rank.values()), *account.positions[0])
            if turn == noted:
                return account
            heapq.heapreplace(self._line, (turn, tie, name))


def giving_way(holdings: Mapping[_Key, Holding], room: int) -> list[_Key]:
    """Which holdings must go, in turn, for the rest to weigh at most `room`.

    `holdings` has the oldest first.
    """
    excess = sum(holding.weight for holding in holdings.values()) - room
    if excess <= 0:
        return []
    keys, table, going = list(holdings), _Table(list(holdings.values())), []
    while excess > 0:
        going.append(keys[table.take()])
        excess -= holdings[going[-1]].weight
    return going

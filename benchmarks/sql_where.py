"""Translating a lambda that was seen before, beside building its SQLAlchemy expression by hand.

python benchmarks/sql_where.py
"""

import time
import timeit

import sqlalchemy as sa
from sqlalchemy import orm
from timing import Ratio, report

from keepwarm.sql import where


class Base(orm.DeclarativeBase):
    pass


class Person(Base):
    __tablename__ = "people"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    age: orm.Mapped[int | None]
    name: orm.Mapped[str | None]
    data = orm.mapped_column(sa.JSON)


def cases(limit, wanted):
    """By hand is the plainest spelling, with nothing added for None, signs or letter case."""
    people = Person.__table__
    c = people.c
    return {
        "equality": (lambda: where(lambda p: p.age == limit, people), lambda: c.age == limit),
        "range and prefix": (
            lambda: where(lambda p: 18 <= p.age < limit and p.name.startswith("A"), people),
            lambda: sa.and_(c.age >= 18, c.age < limit, c.name.startswith("A")),
        ),
        "range and prefix, ORM": (
            lambda: where(lambda p: 18 <= p.age < limit and p.name.startswith("A"), Person),
            lambda: sa.and_(Person.age >= 18, Person.age < limit, Person.name.startswith("A")),
        ),
        "remainder or membership": (
            lambda: where(lambda p: p.age % 2 == 1 or p.name in wanted, people),
            lambda: sa.or_(c.age % 2 == 1, c.name.in_(wanted)),
        ),
        "JSON path": (
            lambda: where(lambda p: p.data.address.city == "Oslo", people),
            lambda: c.data["address"]["city"].as_string() == "Oslo",
        ),
    }


def seconds(action, calls=500):
    return timeit.timeit(action, timer=time.process_time, number=calls) / calls


def main():
    for label, (translated, by_hand) in cases(65, ["Ann", "Bob", "Eve"]).items():
        translated(), by_hand()
        rounds = [(seconds(translated), seconds(by_hand)) for _ in range(9)]
        report(Ratio(f"where / by hand: {label}", *zip(*rounds, strict=True), at_most=2))


if __name__ == "__main__":
    main()

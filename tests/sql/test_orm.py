"""`where` over ORM classes, checked against the instances themselves."""

import enum
import uuid
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.hybrid import hybrid_method, hybrid_property

from keepwarm.sql import TranslationError, where

NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)


class Role(enum.Enum):
    ADMIN = 1
    GUEST = 2


class InUtc(sa.TypeDecorator):
    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value, dialect):
        return value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value, dialect):
        return value.replace(tzinfo=UTC)


class Base(orm.DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"
    ADULT = 18

    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column("full name")
    age: orm.Mapped[int] = orm.mapped_column()
    role: orm.Mapped[Role | None]
    token: orm.Mapped[uuid.UUID]
    idle: orm.Mapped[timedelta]
    seen = orm.mapped_column(InUtc)
    boss_id = orm.mapped_column(sa.ForeignKey("users.id"))
    boss = orm.relationship("User", remote_side=id)
    next_age = orm.column_property(age + 1)
    years = orm.synonym("age")

    @property
    def adult(self):
        return self.age >= self.ADULT

    @hybrid_property
    def initial(self):
        return self.name[0]

    @hybrid_method
    def older_than(self, age):
        return self.age > age

    def called(self, name):
        return self.name.lower() == name


@pytest.fixture
def session(connection):
    Base.metadata.create_all(connection)
    with orm.Session(connection) as session:
        rows = [("Ann", 40, Role.ADMIN, None), ("bob", 17, Role.GUEST, 1), ("Éva", 50, None, 1)]
        session.add_all(
            User(
                id=number,
                name=name,
                age=age,
                role=role,
                boss_id=boss,
                token=uuid.UUID(int=number),
                idle=timedelta(hours=number),
                seen=NOON + timedelta(days=number),
            )
            for number, (name, age, role, boss) in enumerate(rows, 1)
        )
        session.flush()
        yield session


@pytest.mark.parametrize("entity", [User, orm.aliased(User)], ids=["class", "alias"])
def test_instances_are_selected_as_python_would_filter_them(session, entity):
    users = session.scalars(sa.select(User)).all()
    for predicate in [
        lambda u: u.adult and u.initial != "A",
        lambda u: u.older_than(45) or u.called("ann"),
        lambda u: u.next_age * 2 == 36 or u.years == 50,
        lambda u: u.role is Role.ADMIN,
        lambda u: u.role != Role.ADMIN,
        lambda u: u.role in (Role.GUEST, None, "ADMIN"),
        lambda u: u.role and u.role.name.startswith("G") and u.role.value < u.age,
        lambda u: u.token in (uuid.UUID(int=2), str(uuid.UUID(int=1))),
        lambda u: u.seen > NOON + timedelta(days=1) and u.idle < timedelta(hours=3),
        User.adult.fget,
    ]:
        expected = set(filter(predicate, users))
        assert 0 < len(expected) < len(users)
        condition = where(predicate, entity)
        assert set(session.scalars(sa.select(entity).where(condition))) == expected
        assert set(session.query(entity).filter(~condition)) == set(users) - expected


def test_two_sources_join(session):
    boss = orm.aliased(User)
    on = where(lambda u, b: u.boss_id == b.id and u.age > b.age, User, boss)
    assert session.execute(sa.select(User.name, boss.name).join(boss, on)).all() == [("Éva", "Ann")]


def test_subqueries_correlate(session):
    staff = orm.aliased(User)
    has_staff = sa.exists().where(where(lambda u, s: s.boss_id == u.id, User, staff))
    assert session.scalars(sa.select(User.name).where(has_staff)).all() == ["Ann"]


def test_update_and_delete_keep_the_session_in_step(session):
    bob = session.get(User, 2)
    session.execute(sa.update(User).where(where(lambda u: not u.adult, User)).values(age=18))
    assert bob.age == 18
    session.execute(sa.delete(User).where(where(lambda u: u.age == 18, User)))
    assert bob not in session


def test_relationships_typos_and_instances_are_refused():
    with pytest.raises(TranslationError, match="'boss' is a relationship"):
        where(lambda u: u.boss.age > 1, User)
    with pytest.raises(TranslationError, match="The nearest is 'age'"):
        where(lambda u: u.agee > 1, User)
    with pytest.raises(TranslationError, match="a source must be"):
        where(lambda u: u.age > 1, User())


def test_what_a_mapped_subclass_overrides_is_refused(connection):
    class Staff(orm.DeclarativeBase):
        pass

    class Employee(Staff):
        __tablename__ = "staff"
        id = orm.mapped_column(sa.Integer, primary_key=True)
        kind = orm.mapped_column(sa.String)
        __mapper_args__ = {"polymorphic_on": kind, "polymorphic_identity": "employee"}  # noqa: RUF012
        LIMIT = 1
        senior = property(lambda self: self.id > self.LIMIT)

    class Manager(Employee):
        __mapper_args__ = {"polymorphic_identity": "manager"}  # noqa: RUF012
        LIMIT = 5

    with pytest.raises(TranslationError, match="Manager overrides 'LIMIT'"):
        where(lambda e: e.senior, Employee)
    Staff.metadata.create_all(connection)
    with orm.Session(connection) as session:
        session.add_all([Manager(id=3), Manager(id=6)])
        query = sa.select(Manager.id).where(where(lambda m: m.senior, Manager))
        assert session.scalars(query).all() == [6]

"""`keepwarm clear`, `keepwarm trim` and `keepwarm check`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import click

from keepwarm._cli import output
from keepwarm._cli.choosing import json_option, keys_for, local_store, usages_for, with_choice
from keepwarm._config import parse_size, settings
from keepwarm._store import DamageError, Entry, GoneError, LocalStore, journal
from keepwarm._store import trim as trimming
from keepwarm._store.catalog import Choice, Key
from keepwarm._store.record import checked_chunks

# Deleting mostly waits: for a file server, or for a disk that discards each block as it is freed.
_THREADS, _JOBS_IN_A_BATCH = 32, 16


def _delete(
    remove: Callable[[trimming.Item], bool], jobs: Sequence[trimming.Item]
) -> Iterator[bool]:
    from concurrent.futures import ThreadPoolExecutor

    batches = [jobs[at : at + _JOBS_IN_A_BATCH] for at in range(0, len(jobs), _JOBS_IN_A_BATCH)]
    pool = ThreadPoolExecutor(_THREADS)
    try:
        with output.progress() as bar:
            done = pool.map(lambda batch: list(map(remove, batch)), batches)
            for results in bar.track(done, len(batches), description="Deleting"):
                yield from results
    finally:
        pool.shutdown(cancel_futures=True)


@click.command(short_help="Delete entries, by function, back end or age.")
@with_choice
@click.option("--all", "everything", is_flag=True, help="All entries, as when nothing is chosen.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before deleting all.")
@json_option
def clear(choice: Choice, everything: bool, yes: bool, as_json: bool) -> None:
    """Delete entries from the local store, by function, back end or age.

    FUNCTION is a dotted name, its end, or a pattern with *.
    """
    if everything and choice != Choice():
        raise click.UsageError("--all cannot be combined with a function, a back end or an age")
    store, is_all = local_store(), choice in (Choice(), Choice(("*",)))
    keys = usages_for(Choice() if is_all else choice)
    count, size = sum(key.records for key in keys), sum(key.size for key in keys)
    amount = f"{output.entries_in_words(count)} ({output.size_in_words(size)})"
    if is_all and keys and not yes:
        question = output.text(f"Delete all {amount} in {settings().dir}?").plain
        click.confirm(question, abort=True, err=True)
    trimming.clear(store.root, keys, is_all, _delete)
    if choice.unused_for is None and choice.used_within is None and not choice.label:
        journal.fold(store, forgets=choice.takes_function)
    if as_json:
        output.print_json({"entries": count, "freed": size})
    else:
        output.say(f"Deleted {amount}.")


def _size(typed: str) -> int:
    try:
        return parse_size(typed.strip())
    except ValueError as wanted:
        raise ValueError(f"{typed!r} is not {wanted}") from None


@click.command()
@click.option("--max-size", type=_size, metavar="SIZE", help="In place of the setting, as 2GB.")
@json_option
def trim(max_size: int | None, as_json: bool) -> None:
    """Shrink the store to its size limit, and sweep up.

    The entries used longest ago go first. It is safe while programs use the store.
    """
    limit = max_size or settings().max_size
    done = trimming.trim(local_store().root, limit, _delete)
    if as_json:
        output.print_json(done._asdict())
    else:
        freed, left = map(output.size_in_words, (done.freed, done.size))
        output.say(f"Deleted {output.counted(done.keys, 'key')} and freed {freed}; {left} is left.")
    if done.size > limit:
        raise output.failure(f"the rest of {settings().dir} cannot be deleted by this user")


def _faults(store: LocalStore, key: Key) -> Iterator[tuple[Entry | None, str]]:
    for damage in key.damage:
        yield None, str(damage)
    for entry in key.entries:
        try:
            with store.open_data(entry) as file:
                for _ in checked_chunks(file, entry):
                    continue
        except GoneError:
            continue
        except (DamageError, OSError) as fault:
            yield entry, str(fault)


@click.command()
@with_choice
@click.option("--repair", is_flag=True, help="Delete what is damaged.")
@json_option
def check(choice: Choice, repair: bool, as_json: bool) -> None:
    """Verify the checksums of every entry. Nothing is loaded.

    The exit status is 1 if damage is found and left in place.
    """
    keys, store, damaged = keys_for(choice), local_store(), []
    for key in output.tracked(keys, "Checking"):
        faults = list(_faults(store, key))
        for entry, problem in faults:
            name = entry.record.name if entry else None
            damaged.append({"key": key.address.key, "function": name, "problem": problem})
        if faults and repair:
            store.keep_only(key.address, [e for e in key.entries if all(e != f for f, _ in faults)])
    count = sum(len(key.entries) + len(key.damage) for key in keys)
    if as_json:
        output.print_json({"entries": count, "damaged": damaged, "repaired": repair})
    else:
        if damaged:
            rows = [(f"{d['key']:.12}", d["function"] or "?", f"{d['problem']}") for d in damaged]
            output.print_table(["Key", "~Function", "~Problem"], rows)
        outcome = (
            " and deleted"
            if repair
            else ". The next call replaces what is damaged, or use --repair"
        )
        found = f"{len(damaged):,} damaged{outcome}" if damaged else "none damaged"
        output.say(f"Checked {output.entries_in_words(count)}: {found}.")
    if damaged and not repair:
        raise SystemExit(1)

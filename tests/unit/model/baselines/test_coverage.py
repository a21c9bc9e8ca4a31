"""Properties of every baseline, whatever it has learnt."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.model.baselines.access import KINDS, Access
from ebph.model.baselines.places import File, Guard, extension_of
from ebph.model.baselines.signs import GUARDED_NAMES, first_minute
from tests.accesses import (
    FOLDER,
    PRIVATE,
    WORDS,
    covers,
    histories,
    read,
    shown,
    stems,
    taught,
    write,
)

quick = settings(max_examples=60)


def learnable(accesses):
    return [it for it in accesses if not first_minute(it)]


def texts(baseline):
    return [entry[:2] for entry in baseline.entries()]


@quick
@given(histories)
def test_what_was_learnt_is_covered(history):
    baseline = taught(history)
    assert [it for it in learnable(history) if not covers(baseline, it)] == []


@pytest.mark.parametrize("act", [read, write])
@pytest.mark.parametrize("mode", [FOLDER, FOLDER & ~0o077])
@pytest.mark.parametrize("form", ["/srv/app/{}", "/srv/app/{}/x"])
def test_a_folder_outlasts_the_wildcard_for_the_folders_in_it(act, mode, form):
    history = [act(path, mode) for path in ("/srv/app", *map(form.format, WORDS))]
    baseline = taught(history)
    assert any("*" in it for it in shown(baseline, history[0].kind))
    assert all(covers(baseline, it) for it in history)


@quick
@given(histories, st.randoms(use_true_random=True))
def test_the_order_of_learning_does_not_matter(history, random):
    shuffled = random.sample(history * 2, 2 * len(history))
    assert texts(taught(shuffled)) == texts(taught(history))


@quick
@given(histories, histories)
def test_a_merge_covers_both_whichever_way_it_is_made(first, second):
    one, other = taught(first), taught(second)
    one.merge(taught(second))
    other.merge(taught(first))
    assert texts(one) == texts(other)
    assert all(covers(one, it) for it in learnable(first + second))


@quick
@given(histories, st.lists(stems, min_size=4, max_size=4))
def test_siblings_are_covered_when_a_verdict_says_so(history, others):
    baseline = taught(history)
    for access in [it for it in history if baseline.judge(it, 3.0).covers_siblings][:12]:
        folder, _, name = access.object.rpartition("/")
        for stem in [*others, "a.key", "a.log.1", "environ", "profile", "a.key-2026122512345678"]:
            sibling = stem + extension_of(name)
            is_alike = sibling and extension_of(sibling) == extension_of(name)
            if is_alike and not sibling.startswith(GUARDED_NAMES):
                assert covers(baseline, access._replace(object=f"{folder}/{sibling}"))


GUARDED = [
    *(".ssh/known", "id_rsa", "server.key", "server.key.1", "shadow", "token.txt", ".env"),
    *("secrets/db.txt", "authorized_keys", "cron.d/job", "crontabs/root", "ld.so.preload"),
    *("systemd/system/x.service", "systemd/user/x.service.d/a.conf", ".bashrc", "etc/passwd"),
]


@quick
@given(histories, st.sampled_from([read, write]), st.sampled_from(GUARDED))
def test_no_wildcard_covers_a_secret_or_a_place_of_persistence(history, act, name):
    wanted = act(f"/srv/app/zoo/{name}", PRIVATE)
    folder, _, last = wanted.object.rpartition("/")
    extension = extension_of(last)
    around = [f"{it}/{word}{extension}" for word in WORDS for it in (folder, f"/srv/app/{word}")]
    baseline = taught(history + [each(it, PRIVATE) for it in around for each in (read, write)])
    baseline.add(wanted.kind, "/** {private}", 2.0)
    assert File(wanted).guard is Guard.STRICT
    assert not covers(baseline, wanted)


@quick
@given(histories)
def test_each_entry_can_be_removed_and_added_as_it_is_shown(history):
    baseline = taught(history)
    for entry in baseline.entries()[::5]:
        assert baseline.remove(entry.kind, entry.object)
        assert entry.object not in shown(baseline, entry.kind)
        empty = taught([])
        empty.add(entry.kind, entry.object, 2.0)
        assert shown(empty, entry.kind) == [entry.object]


hostile = st.lists(st.sampled_from([*"/*{}.\n\udc80 @:a1", "{n}", "{6}", "**", "tcp "])).map(
    "".join
)


@given(st.lists(st.tuples(st.sampled_from(KINDS), hostile | hostile.map("/{}".format))))
def test_any_text_can_be_an_object(objects):
    history = [Access(*it) for it in objects]
    baseline = taught(history)
    assert all(covers(baseline, it) for it in history)
    assert len(baseline.entries()) <= len(history)


@given(st.sampled_from(KINDS), hostile | hostile.map("/{}".format))
def test_any_text_is_added_or_refused(kind, text):
    baseline = taught([])
    try:
        baseline.add(kind, text, 2.0)
    except ValueError:
        assert baseline.entries() == []
    else:
        assert baseline.remove(kind, text)
        assert baseline.entries() == []

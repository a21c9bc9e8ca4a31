"""Which profiles give way in a full table."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from ebph.model.room import Tenant, giving_way

LIMIT = 20
flags = st.booleans()
tables = st.lists(
    st.builds(Tenant, flags, flags, flags, st.integers(0, 9), st.just(0), st.integers(0, 2), flags),
    max_size=2 * LIMIT,
).map(lambda tenants: [each._replace(ref=ref) for ref, each in enumerate(tenants)])


def is_free_to_go(tenant):
    return not (tenant.exempt or tenant.running or tenant.earned)


@given(tables, st.integers(0, LIMIT))
def test_what_is_valued_goes_only_from_a_user_with_over_half(tenants, wanted):
    held = Counter(tenant.user for tenant in tenants)
    refs = giving_way(tenants, wanted, LIMIT)
    assert len(set(refs)) == len(refs) <= wanted
    for tenant in (tenants[ref] for ref in refs):
        assert not tenant.exempt
        assert is_free_to_go(tenant) or (tenant.user and held[tenant.user] > LIMIT // 2)
        held[tenant.user] -= 1


@given(tables, st.integers(0, LIMIT))
def test_room_is_found_and_the_heaviest_user_pays(tenants, wanted):
    held, left = Counter(tenant.user for tenant in tenants), set(filter(is_free_to_go, tenants))
    refs = giving_way(tenants, wanted, LIMIT)
    for tenant in (tenants[ref] for ref in refs):
        assert all(held[tenant.user] >= held[other.user] for other in left)
        assert all(tenant <= other for other in left if other.user == tenant.user)
        held[tenant.user] -= 1
        left.discard(tenant)
    assert len(refs) == wanted or not left

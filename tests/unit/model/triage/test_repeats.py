"""Which incidents are repeats of others."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.model.incident import SEVERITIES
from ebph.model.triage.repeats import Findings, RepeatIndex

findings = st.builds(
    Findings,
    st.integers(),
    st.sampled_from(SEVERITIES),
    st.sets(st.integers(0, 4)),
    st.booleans(),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(findings, unique_by=lambda it: it.id), findings)
def test_every_item_of_a_repeat_is_in_an_incident_at_least_as_severe(closed, other):
    index = RepeatIndex()
    for each in closed:
        index.add(each)
    sources = index.repeated_by(other)

    def covers(some):
        as_severe = SEVERITIES[SEVERITIES.index(other.severity) :]
        return other.items <= {
            it for each in some if each.severity in as_severe for it in each.items
        }

    assert bool(sources) == (other.is_whole and bool(other.items) and covers(closed))
    assert not sources or covers([each for each in closed if each.id in sources])
